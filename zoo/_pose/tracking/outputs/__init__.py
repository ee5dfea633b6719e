"""The files of a tracking run. `kinds.py` lists those that are written beside the .json."""
