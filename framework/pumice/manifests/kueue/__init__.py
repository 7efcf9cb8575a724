"""Kueue's objects, in v1beta1 and v1beta2 alike."""
