"""The part of `enqueue` that gives Kueue's Workloads quota, preempts for them, and makes usage converge on quota."""
