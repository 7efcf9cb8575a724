"""A batch scheduler for Kubernetes. Plugins import `pumice.api`, and their tests `pumice.testing`."""
