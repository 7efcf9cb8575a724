"""Chooses victims and evicts them. Every eviction goes through `solver.py` and `victims.py`."""
