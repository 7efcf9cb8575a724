"""The hooks that plugins implement, how their answers combine, and the conf entries that name plugins."""
