"""How work shows its progress: a bar in a terminal, plain lines in a pipe."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

if TYPE_CHECKING:
    from clgen_bench.metrics.evaluation import Evaluation

Show = Callable[[float, str], None]
"""(the share that is done, what is going on)"""

Say = Callable[[str], None]

_LINE_SECONDS = 10
_SHOW_SECONDS = 0.5


def to_stderr(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class RunProgress:
    """Says where a run stands, with its latest scores."""

    def __init__(self, evaluator: Evaluation, show: Show) -> None:
        self.evaluator, self._show, self.shown_at = evaluator, show, 0.0

    def show_now_and_then(self, experiences_done: int, step: int, steps: int) -> None:
        if time.monotonic() - self.shown_at >= _SHOW_SECONDS:
            self.show(experiences_done, step / steps, f"step {step}/{steps}")

    def show(self, experiences_done: int, share_of_next: float, doing: str) -> None:
        self.shown_at, experiences = time.monotonic(), len(self.evaluator.benchmark.sizes)
        parts = [f"experience {experiences_done + 1}/{experiences}", doing]
        if accuracy := next((row for row in reversed(self.evaluator.rows) if row.metric == "accuracy"), None):
            parts.append(f"acc {accuracy.value:.1f}")
        for name, value in self.evaluator.last_metric_results.items():
            if name.startswith("summary/final_fid["):
                parts.append(f"FID{name.removeprefix('summary/final_fid')} {value:.1f}")
        self._show((experiences_done + share_of_next) / experiences, ", ".join(parts))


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
