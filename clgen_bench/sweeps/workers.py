"""Carries out a sweep's runs on this machine, each in a process of its own."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Collection, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle, islice
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from clgen_bench.config.code import explanation
from clgen_bench.devices.choice import choose_device, gpu_names, has_gpu
from clgen_bench.errors import RunFailed, UserError
from clgen_bench.runs.pipes import outliving_readers
from clgen_bench.runs.progress import Show, to_stderr
from clgen_bench.runs.signals import Stopper
from clgen_bench.sweeps.cell import Cell
from clgen_bench.threads import fit_threads

_GRACE_SECONDS = 60


@dataclass(frozen=True)
class Slot:
    device: str
    threads: int


@dataclass
class _Worker:
    cell: Cell
    slot: Slot
    process: BaseProcess
    share: float = 0.0
    error: str | None = None


def share_out(jobs: int, runs: int, devices: Sequence[str], cores: int) -> list[Slot]:
    """The devices in turn, and the cores in equal parts. A run needs a core even on a GPU, to hand it its work."""
    count = min(jobs, runs, cores)
    return [Slot(device, cores // count) for device in islice(cycle(devices), count)]


def _context() -> Any:
    if sys.platform == "darwin":  # its system libraries do not survive a fork
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["clgen_bench.runs.runner", __name__])  # the slow imports, once for all
    return context


def _devices(name: str) -> list[str]:
    if name not in ("auto", "cuda"):
        return [name]
    return (gpu_names() or ["cuda"]) if name == "cuda" or has_gpu() else ["cpu"]


def _require_working(devices: Collection[str]) -> None:
    """In another process, since this one would hold on to memory of each GPU."""
    if list(devices) != ["cpu"]:
        with ProcessPoolExecutor(1, _context()) as pool:
            list(pool.map(choose_device, devices))


def run_here(cells: list[Cell], device: str, jobs: int, show: Show) -> dict[str, str]:
    """Returns why each run that failed did so, by its label."""
    if not cells:
        return {}
    free, context = share_out(jobs, len(cells), _devices(device), fit_threads()), _context()
    _require_working(devices := dict.fromkeys(slot.device for slot in free))
    to_stderr(f"training on {', '.join(devices)}, {len(free)} at a time")
    if len(free) < min(jobs, len(cells)):
        print(f"running {len(free)} at a time, not {jobs}: there are no more cores", flush=True)
    waiting, failures = deque(cells), {}
    workers: dict[Connection, _Worker] = {}
    try:
        with Stopper().installed():
            while waiting or workers:
                while waiting and free:
                    cell, slot, (receiver, sender) = waiting.popleft(), free.pop(), context.Pipe(duplex=False)
                    process = context.Process(target=_work, args=(cell, slot, sender))
                    process.start()
                    workers[receiver] = _Worker(cell, slot, process)
                    sender.close()
                for ready in wait(workers):
                    assert isinstance(ready, Connection)
                    if not _listen(ready, workers[ready]):
                        worker = workers.pop(ready)
                        free.append(worker.slot)
                        if worker.error:
                            failures[worker.cell.label] = worker.error
                done = len(cells) - len(waiting) - len(workers)
                share = (done + sum(worker.share for worker in workers.values())) / len(cells)
                show(share, f"{done}/{len(cells)} runs over, {len(workers)} running, {len(failures)} failed")
    finally:
        _stop([worker.process for worker in workers.values()])
    return failures


def _listen(connection: Connection, worker: _Worker) -> bool:
    """Take in one message. False once the worker has ended."""
    try:
        worker.share, worker.error = connection.recv()
    except EOFError:
        worker.process.join()
        if (code := worker.process.exitcode) and not worker.error:
            worker.error = f"its process was killed by signal {-code}" if code < 0 else f"it exited with code {code}"
        return False
    return True


def _stop(processes: list[BaseProcess]) -> None:
    """Let each write its checkpoint. A second Ctrl-C does not wait."""
    try:
        for process in processes:
            process.terminate()
        for process in processes:
            process.join(_GRACE_SECONDS)
    finally:
        for process in processes:
            process.kill()
            process.join()


def _work(cell: Cell, slot: Slot, parent: Connection) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    torch.set_num_threads(slot.threads)

    def show(share: float, doing: str) -> None:
        with suppress(BrokenPipeError):  # a lost parent stops the run by a signal, after a checkpoint
            parent.send((share, None))

    try:
        with threadpool_limits(slot.threads), outliving_readers():
            cell.run(slot.device, show, say=lambda text: None)  # the sweep has said it for all
    except KeyboardInterrupt:
        sys.exit(130)
    except (UserError, RunFailed) as error:
        parent.send((0.0, str(error)))
    except Exception as error:
        with suppress(BrokenPipeError):
            to_stderr(explanation(error))
        parent.send((0.0, f"{type(error).__name__}: {error}"))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
