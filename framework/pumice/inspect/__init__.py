"""Answers about a cluster, live or in files, all found by loading it into the simulator."""
