"""Discrete Bayesian networks: a readable model, an exact answer, the working and a picture.

The public names are listed in `__init__.pyi`. Each is imported when first used, so that a command pays only for
what it runs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
