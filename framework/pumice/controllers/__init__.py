"""Level-triggered reconcilers: objects and the time go in, writes come out."""
