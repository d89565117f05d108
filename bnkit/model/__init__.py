"""Plain immutable data: the scenario as written, the network built from it, and expression trees."""
