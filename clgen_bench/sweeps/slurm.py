"""Carries out a sweep's runs as a Slurm job array, through submitit."""

import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from clgen_bench.errors import Interrupted, RunFailed, UserError
from clgen_bench.runs.progress import Show, plain_lines
from clgen_bench.runs.signals import Stopper
from clgen_bench.sweeps.cell import Cell
from clgen_bench.sweeps.grid import SlurmSettings

try:
    import submitit
except ModuleNotFoundError:
    raise UserError("--slurm needs submitit; install it with: pip install 'submitit>=1.5'") from None

_POLL_SECONDS = 10
_WARNING_SECONDS = 90
"""Before the time limit, when Slurm signals a run to save itself."""


class _Job(submitit.helpers.Checkpointable):
    """Requeueing gives the same call again, which resumes."""

    def __call__(self, cell: Cell, device: str) -> str | None:
        """Returns why the run failed, if it did."""
        try:
            cell.run(device, plain_lines(lambda line: print(line, flush=True)))
        except (UserError, RunFailed) as error:
            return str(error)
        except Interrupted as stop:
            if stop.signal_number == signal.SIGUSR2:
                signal.raise_signal(signal.SIGUSR2)  # now that the run is saved, submitit's own handler requeues it
            raise SystemExit(128 + stop.signal_number) from None  # cancelled, or pre-empted and requeued by Slurm
        return None


def run_on_slurm(
    cells: list[Cell], device: str, jobs: int | None, settings: SlurmSettings, logs: Path, show: Show
) -> dict[str, str]:
    """Waits for the jobs. Returns why each run that failed did so, by its label."""
    if not cells:
        return {}
    submitted = _submit(cells, device, jobs, settings, logs)
    print(f"submitted Slurm job {submitted[0].job_id.partition('_')[0]}; its logs are in {logs}", flush=True)
    try:
        with Stopper().installed():
            while (queued := _in_queue(submitted)) != set():
                if queued:
                    over = len(cells) - len(queued)
                    show(over / len(cells), f"{over}/{len(cells)} runs over")
                time.sleep(_POLL_SECONDS)
    except KeyboardInterrupt:
        for job in submitted:
            job.cancel(check=False)
        raise
    outcomes = ((cell.label, _failure(cell, job)) for cell, job in zip(cells, submitted, strict=True))
    return {label: reason for label, reason in outcomes if reason}


def _submit(cells: list[Cell], device: str, jobs: int | None, settings: SlurmSettings, logs: Path) -> list[Any]:
    if not shutil.which("sbatch"):
        raise UserError("--slurm needs a Slurm cluster, and there is no sbatch on this machine")
    executor = submitit.SlurmExecutor(logs, max_num_timeout=settings.requeues)
    optional = {
        "partition": settings.partition,
        "account": settings.account,
        "gpus_per_node": settings.gpus,
        "mem": settings.memory_gb and f"{settings.memory_gb}G",
    }
    executor.update_parameters(
        job_name="clgen-bench",
        time=settings.minutes,
        cpus_per_task=settings.cpus,
        array_parallelism=jobs or len(cells),
        signal_delay_s=min(_WARNING_SECONDS, settings.minutes * 60 // 4),
        setup=[f"export OMP_NUM_THREADS={settings.cpus} SRUN_CPUS_PER_TASK={settings.cpus}"],
        additional_parameters={"requeue": True},
        **{key: value for key, value in optional.items() if value},
    )
    try:
        return executor.map_array(_Job(), cells, [device] * len(cells))
    except submitit.core.utils.FailedJobError as error:
        raise UserError(
            f"Slurm refused the jobs ({' '.join(str(error).split())}); check the slurm.* settings"
        ) from None


def _in_queue(jobs: list[Any]) -> set[str] | None:
    """The ids of those that wait or run; None if Slurm did not answer. submitit would ask sacct, which not all have."""
    listing = subprocess.run(["squeue", "--me", "--array", "--noheader", "--format=%i"], capture_output=True, text=True)
    return None if listing.returncode else {job.job_id for job in jobs} & set(listing.stdout.split())


def _failure(cell: Cell, job: Any) -> str | None:
    if job.paths.result_pickle.exists():
        with suppress(submitit.core.utils.UncompletedJobError):
            return job.result()
    with suppress(UserError):
        if cell.folder.read_record()["status"] == "finished":
            return None
    return f"job {job.job_id} was cancelled or failed; see {job.paths.stderr}"
