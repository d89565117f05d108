"""Pictures of results: the frequency tree, the tornado chart and the sweep plot."""
