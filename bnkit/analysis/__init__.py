"""From a number to a judgement: the working, its fragility, and what to do next."""
