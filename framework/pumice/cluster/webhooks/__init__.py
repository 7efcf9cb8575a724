"""Serves the admission webhooks, from a process of their own. Nothing here is imported unless they are on."""
