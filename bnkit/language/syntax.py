"""What the parser makes of a text, before its names have a meaning."""

from __future__ import annotations

from typing import NamedTuple

from bnkit.errors import Error, InvalidQuery
from bnkit.model.text import locate


class Node(NamedTuple):
    """`at` is the node's offset in the text.

    | kind                     | text                     | parts                            |
    |--------------------------|--------------------------|----------------------------------|
    | number, name, quoted     | as typed                 |                                  |
    | call                     | the function             | arguments; one may be a `bar`    |
    | instance                 | the repeat               | indices                          |
    | state                    | the state                | the variable                     |
    | compare, sum, product    | operators, between `\\0`  | operands                         |
    | and, or, not, minus, ^   |                          | operands                         |
    | if                       |                          | condition, then, otherwise       |
    | range                    |                          | first, last, and perhaps a step  |
    | group, list, set, bar    |                          | items                            |
    """

    kind: str
    text: str
    parts: tuple[Node, ...]
    at: int

    @property
    def operators(self) -> list[str]:
        return self.text.split("\0")


def fault(text: str, at: int, message: str, fix: str = "") -> Error:
    return InvalidQuery(message, locate(text, at), fix)
