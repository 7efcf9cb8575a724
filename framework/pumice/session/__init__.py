"""The session that plugins see, the statements in which actions decide, and the jobs that wait."""
