"""Resources, tasks, jobs, nodes and the quota tree: the cluster as the scheduler sees it, and its undo log."""
