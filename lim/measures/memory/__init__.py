"""Your own tables of a sweep, for `derive` in `lim/plan/dials.py`."""
