"""Resources, tasks, jobs, nodes and the quota tree: plain data, kept current by events."""
