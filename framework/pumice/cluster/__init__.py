"""Drives the engine against a real API server: watches, writes, the lease, health and metrics."""
