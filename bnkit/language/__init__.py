"""The expression language: text to tree, tree to names, names to numbers, a scenario to a network."""
