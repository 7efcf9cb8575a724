"""Plugins that live in another process: behind gRPC, or behind Volcano's HTTP extender protocol."""
