"""Keeps the model in step with the store: only what changed is read."""
