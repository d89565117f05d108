"""What every writer hands back, and how it spells a number."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Written(NamedTuple):
    """`notes` tell of whatever the format could not keep as it was."""

    text: str
    notes: Sequence[str] = ()


def decimal(value: float) -> str:
    """The shortest text that reads back as the same double. Only a tiny or a vast one has an exponent."""
    if 1e-9 <= abs(value) < 1e-4:
        return np.format_float_positional(value)
    return repr(value + 0.0).removesuffix(".0")
