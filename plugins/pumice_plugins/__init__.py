"""The built-in policies. They use only `pumice.api`, as any other plugin does."""
