"""`map` on all cores."""

import multiprocessing
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

from clgen_bench.errors import UserError

A = TypeVar("A")
R = TypeVar("R")
_IDLE_SECONDS = 120
"""After which the workers of a process that was killed end by themselves."""


def on_all_cores(work: Callable[[A], R], tasks: Iterable[A], processes: bool) -> Iterator[R]:
    """The results in order. Few tasks are taken ahead, so the memory does not grow with their number."""
    # Unlike multiprocessing's, loky's workers neither fork a process with threads nor run the user's script again.
    from joblib.externals import loky

    cores = loky.cpu_count()
    pool: Executor
    if processes and cores > 1 and not multiprocessing.current_process().daemon:  # a daemon may have no children
        ignore_ctrl_c = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
        pool = loky.ProcessPoolExecutor(cores, timeout=_IDLE_SECONDS, **ignore_ctrl_c)
    else:
        pool = ThreadPoolExecutor(cores)

    def result(task: A, future: Future[R]) -> R:
        try:
            return future.result()
        except UserError:  # a worker lacks what the user's script has set up, such as Pillow's plugin for HEIC
            return work(task)

    with pool:
        pending: deque[tuple[A, Future[R]]] = deque()
        for task in tasks:
            pending.append((task, pool.submit(work, task)))
            if len(pending) > 2 * cores:
                yield result(*pending.popleft())
        while pending:
            yield result(*pending.popleft())
