"""Tests against a real Kubernetes control plane on loopback, and the harness that starts one."""
