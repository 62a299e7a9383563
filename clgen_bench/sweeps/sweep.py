"""Checks a sweep's runs, has them carried out here or on Slurm, and reports."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from clgen_bench.data.benchmarks import find_benchmark
from clgen_bench.devices.names import require_device_name
from clgen_bench.errors import RunFailed, UserError
from clgen_bench.files import safe_name
from clgen_bench.reports.terminal import print_table
from clgen_bench.runs.earlier import earlier_record
from clgen_bench.runs.plan import Draft, Plan, Request, make_draft, make_plan
from clgen_bench.runs.progress import display, to_stderr
from clgen_bench.runs.signals import require_signals
from clgen_bench.store.folder import RunFolder
from clgen_bench.sweeps.cell import Cell, fingerprint
from clgen_bench.sweeps.grid import Sweep
from clgen_bench.sweeps.tuning import Tuning, require_score

States = list[tuple[Cell, str]]


def carry_out(
    sweep: Sweep, device: str = "auto", jobs: int | None = None, slurm: bool = False, dry_run: bool = False
) -> None:
    require_signals()
    require_device_name(device)
    if jobs is not None and jobs < 1:
        raise UserError(f"--jobs {jobs} is out of range; the nearest valid count is 1")
    tuning = Tuning(sweep.requests(), sweep.select)
    planner = make_draft if dry_run else make_plan
    trials, finals = checked_cells(sweep, tuning.trials, planner), checked_cells(sweep, tuning.settled, planner)
    if slurm and any(state != "finished" for _, state in trials + finals):
        device = sweep.slurm.device_for(device, sweep.profile)
    if dry_run:
        rows = [(cell.label, state, str(cell.folder.path)) for cell, state in trials + finals]
        print_table(("run", "state", "folder"), [rows])
        if trials:
            print(f"Then each strategy's best settings by validation {sweep.select} run on the test split.")
        return

    report = safe_name(sweep.report)
    failures: dict[str, str] = {}
    if trials:
        failures |= _run(sweep, trials, device, jobs, slurm)
        _report(trials, failures, sweep.out / f"{report}-validation")
        finals += checked_cells(sweep, tuning.winners(_finished(trials, failures)))
    failures |= _run(sweep, finals, device, jobs, slurm)
    tuning.record(_finished(finals, failures))
    _report(finals, failures, sweep.out / report)
    if failures:
        lines = "".join(f"\n  {label}: {reason}" for label, reason in failures.items())
        raise RunFailed(
            f"{len(failures)} of {len(trials + finals)} runs failed; give the command again to retry them{lines}"
        )


def _finished(states: States, failures: dict[str, str]) -> list[Cell]:
    return [cell for cell, _ in states if cell.label not in failures]


def _run(sweep: Sweep, states: States, device: str, jobs: int | None, slurm: bool) -> dict[str, str]:
    """Returns why each run that failed did so, by its label."""
    todo = [cell for cell, state in states if state != "finished"]
    reused = " and reused" if len(todo) < len(states) else ""
    print(f"{len(states)} runs, {len(states) - len(todo)} of them finished{reused}", flush=True)
    for description in dict.fromkeys(cell.description for cell in todo):
        to_stderr(description)
    with display() as show:
        if slurm:
            from clgen_bench.sweeps.slurm import run_on_slurm

            return run_on_slurm(todo, device, jobs, sweep.slurm, sweep.out / "slurm", show)
        from clgen_bench.sweeps.workers import run_here

        return run_here(todo, device, jobs or 1, show)


def _report(states: States, failures: dict[str, str], out: Path) -> None:
    if finished := [cell.folder.path for cell in _finished(states, failures)]:
        from clgen_bench.reports.writing import write_report

        write_report(finished, out)


def checked_cells(sweep: Sweep, requests: Iterable[Request], planner: Callable[[Request], Draft] = make_plan) -> States:
    """Each run with its state. Any mistake in any of them is raised now."""
    definitions = cache(find_benchmark)  # so that each dataset is read once
    cells: dict[RunFolder, tuple[Cell, str]] = {}
    descriptions: dict[str, str] = {}
    prepared = set()
    if sweep.log:
        from clgen_bench.runs.loggers import require_loggers

        require_loggers(sweep.log)
    for request in requests:
        label = sweep.label(request) + " (validation)" * (bool(sweep.select) and "split" in request.settings)
        try:
            plan = planner(replace(request, benchmark=definitions(request.benchmark)))
            folder = RunFolder(plan.default_folder(sweep.out).resolve())
            task = repr((request.benchmark, request.order, plan.protocol))
            descriptions[task] = descriptions.get(task) or plan.describe_data()
            cell = Cell(request, folder, label, fingerprint(plan), descriptions[task], tuple(sweep.log))
            if cell.folder in cells and cells[cell.folder][0].fingerprint != cell.fingerprint:
                raise UserError(f"it would share a folder with {cells[cell.folder][0].label}; rename one of the two")
            if sweep.select and "split" in request.settings:
                require_score(plan, sweep.select)
            record = earlier_record(plan, cell.folder)
            state = record["status"].replace("running", "to resume") if record else "new"
            kind = repr((request.benchmark, request.strategy, request.settings))
            if state != "finished" and kind not in prepared and isinstance(plan, Plan):
                import torch

                from clgen_bench.runs.runner import prepare

                prepare(plan, torch.device("cpu"))  # this also fetches the FID weights, once for all workers
                prepared.add(kind)
        except UserError as error:
            raise UserError(f"{label}: {error}") from None
        cells.setdefault(cell.folder, (cell, state))
    return list(cells.values())
