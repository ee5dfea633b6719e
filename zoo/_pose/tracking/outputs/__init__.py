"""The files of a tracking run. `tables.py` has a writer for each kind."""
