"""Whether a file computes what its source does. `judge.py` gives every verdict, by the rules in `rules/`."""
