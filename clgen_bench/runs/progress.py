"""How work shows its progress: a bar in a terminal, plain lines in a pipe."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

Show = Callable[[float, str], None]
"""(the share that is done, what is going on)"""

_LINE_SECONDS = 10


@contextmanager
def display() -> Iterator[Show]:
    console = Console(stderr=True)
    if not console.is_terminal:
        yield plain_lines(lambda line: console.print(line, markup=False, highlight=False, emoji=False, soft_wrap=True))
        return
    text = TextColumn("{task.description}", markup=False)
    columns = (BarColumn(20), "{task.percentage:3.0f}%", TimeRemainingColumn(compact=True), "left", text)
    # The estimate must span the pauses for FID, and frequent redrawing would slow the training threads.
    with Progress(*columns, console=console, transient=True, speed_estimate_period=3600, refresh_per_second=2) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda share, doing: bar.update(task, completed=share, description=doing)


def plain_lines(write: Callable[[str], None]) -> Show:
    """A line when the stage (the text before any comma) changes, and otherwise every few seconds."""
    start = last = time.monotonic()
    stage = ""

    def show(share: float, doing: str) -> None:
        nonlocal last, stage
        now = time.monotonic()
        if doing.partition(",")[0] != stage or now - last >= _LINE_SECONDS:
            last, stage = now, doing.partition(",")[0]
            write(f"[{now - start:5.0f} s] {share:4.0%} {doing}")

    return show
