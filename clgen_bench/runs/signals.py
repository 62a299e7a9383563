"""Stops a run on a signal, at a point from which it resumes."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from clgen_bench.errors import Interrupted, UserError

_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGUSR2")  # the last is Slurm's warning, through submitit


def require_signals() -> None:
    if not all(hasattr(signal, name) for name in _STOP_SIGNALS):
        raise UserError("runs and sweeps need Linux or macOS; on Windows, install clgen-bench inside WSL")


class Stopper:
    """Raises `Interrupted` at once, unless it is `waiting` for unsaved work to reach a checkpoint."""

    def __init__(self) -> None:
        self.waiting = False
        self.received: int | None = None

    @contextmanager
    def installed(self) -> Iterator[None]:
        names = _STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
        numbers = [getattr(signal, name) for name in names]
        before = {number: signal.signal(number, self._handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def stop_waiting(self) -> None:
        self.waiting = False
        if self.received:
            raise Interrupted(self.received)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        insisting = number == self.received == signal.SIGINT
        self.received = number
        if insisting or not self.waiting:
            raise Interrupted(number)
