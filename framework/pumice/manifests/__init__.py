"""Kubernetes, Volcano and Kueue objects, and their translation into the model."""
