"""How a simulation is shown: as tables in a terminal, as JSON, and as a page with charts."""
