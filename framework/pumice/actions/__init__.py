"""The actions that a conf can name, and the eviction search that they share."""
