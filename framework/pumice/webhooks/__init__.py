"""What Kueue's and Volcano's admission webhooks do to an object: its mutations, and the reasons to refuse it.

There is no I/O here. `pumice run` serves this to the API server, and the simulator plays the mutations.
"""
