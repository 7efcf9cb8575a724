"""Finds nodes for pods: filters and scores, whole gangs, topology domains, and why nothing fits."""
