"""A progress bar on a terminal's standard error, for a command that keeps someone waiting.

Work that knows how far it has come says so through `limits`. Any other, such as loading or a search, gets a bar
that only pulses, beside the time that has passed.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

PATIENCE = 1.5
_SHORT_SWITCH_INTERVAL = 1e-4


class _Bar:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.timer: threading.Timer | None = None
        self.shown: Progress | None = None

    def wait(self) -> None:
        """Take the bar away, and bring it back if the silence lasts."""
        with self.lock:
            self.end()
            self.timer = threading.Timer(PATIENCE, self.show)
            self.timer.daemon = True
            self.timer.start()

    def show(self) -> None:
        # After each of the many files that an import opens, this thread waits for the busy one to give way. At the
        # usual interval that would delay the bar by seconds.
        usual = sys.getswitchinterval()
        sys.setswitchinterval(_SHORT_SWITCH_INTERVAL)
        from rich import progress
        from rich.console import Console

        sys.setswitchinterval(usual)
        with self.lock:
            if threading.current_thread() is self.timer:
                columns = (progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn())
                self.shown = progress.Progress(
                    "Working", *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
                )
                self.shown.add_task("", total=None)
                self.shown.start()

    def report(self, share: float) -> None:
        with self.lock:
            if self.shown:
                self.shown.update(self.shown.task_ids[0], total=1, completed=min(share, 0.99))

    def end(self) -> None:
        with self.lock:
            if self.timer:
                self.timer.cancel()
            if self.shown:
                self.shown.stop()
            self.timer = self.shown = None


_BAR = _Bar()
end = _BAR.end


@contextmanager
def shown() -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the share that is done."""
    if sys.stderr.isatty():
        _BAR.wait()
    try:
        yield _BAR.report
    finally:
        _BAR.end()


@contextmanager
def hidden() -> Iterator[None]:
    """For while something is printed."""
    with _BAR.lock:
        waiting = _BAR.timer is not None
        _BAR.end()
        yield
        if waiting:
            _BAR.wait()
