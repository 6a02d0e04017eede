"""Jobs: many turns with one result. All share `runner.py` and `journal.py`."""
