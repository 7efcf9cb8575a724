"""Chooses victims and evicts them. Every eviction goes through `victims.py`, `solver.py` and `evictor.py`."""
