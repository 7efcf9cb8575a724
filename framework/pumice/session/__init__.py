"""The conf, the hooks, and the session in which actions decide."""
