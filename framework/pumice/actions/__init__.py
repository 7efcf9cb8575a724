"""The built-in actions. Each says whose turn it is, and leaves the work to the layers below."""
