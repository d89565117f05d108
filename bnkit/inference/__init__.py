"""From a question in names to a pruned problem in integers, and back to an answer in names."""
