"""Gathering a file's errors, so that one pass can report them all."""

from __future__ import annotations

from types import TracebackType

from bnkit.errors import Error, InvalidNetwork, InvalidQuery, TooLarge
from bnkit.model.text import locate


class blaming:
    """Within the block, an error is laid at the door of `name` and added to `errors`.

    A job that is too large is not gathered: it ends the pass at once.
    """

    def __init__(self, name: str, errors: list[Error]) -> None:
        self.name, self.errors = name, errors

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> bool:
        if isinstance(error, TooLarge):
            raise TooLarge(
                f"{self.name}: {error.message}", error.where or locate(self.name), error.fix
            ) from None
        if isinstance(error, InvalidQuery):
            error = InvalidNetwork(f"{self.name}: {error.message}", error.where, error.fix)
        if not isinstance(error, Error):
            return False
        for one in (error, *error.others):
            one.where, one.others = one.where or locate(self.name), ()
            self.errors.append(one)
        return True
