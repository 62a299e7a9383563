"""Carries out a sweep's runs as a Slurm job array, through submitit."""

import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

from clgen_bench.errors import Interrupted, RunFailed, UserError
from clgen_bench.runs.progress import Show, plain_lines
from clgen_bench.runs.signals import Stopper
from clgen_bench.sweeps.cell import Cell
from clgen_bench.sweeps.cluster import SlurmSettings

try:
    import submitit
except ModuleNotFoundError:
    raise UserError("--slurm needs submitit; install it with: pip install 'submitit>=1.5'") from None

_POLL_SECONDS = 10
_SETUP_FAILED = "of slurm.setup failed"
_WARNING_SECONDS = 90
"""Before the time limit, when Slurm signals a run to save itself."""
_WAY_TO_SLURM = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
_OF_A_JOB = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "TMPDIR")
"""What Slurm sets for a job, beside what submitit clears."""
_VARIABLES = {"time": "TIMELIMIT", "mem": "MEM_PER_NODE"}
"""The SBATCH_ variables that are not named after their option."""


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
    if re.search(r"[\x00-\x1f\\%]", str(logs.resolve())):
        raise UserError(f"Slurm cannot write logs to {str(logs)!r}; choose an --out without %, \\ or a line break")
    executor, options = submitit.SlurmExecutor(logs, max_num_timeout=settings.requeues), settings.sbatch_options()
    executor.update_parameters(
        job_name="clgen-bench",
        time=settings.minutes,
        cpus_per_task=settings.cores,
        ntasks_per_node=1,
        array_parallelism=jobs or len(cells),
        signal_delay_s=min(_WARNING_SECONDS, settings.minutes * 60 // 4),
        setup=_setup(settings),
        additional_parameters={"requeue": True} | {_as_keyword(key): _escaped(value) for key, value in options.items()},
    )
    try:
        with _own_environment([*options, "time"]):
            return executor.map_array(_Job(), cells, [device] * len(cells))
    except submitit.core.utils.FailedJobError as error:
        raise UserError(
            f"Slurm refused the jobs ({' '.join(str(error).split())}); check the slurm.* settings"
        ) from None


def _setup(settings: SlurmSettings) -> list[str]:
    """A run must not start in half an environment. `set -e` would also trip inside the scripts that a line sources."""
    stop = f'[ $? = 0 ] || {{ echo "line %d {_SETUP_FAILED}" >&2; exit 1; }}'
    lines = [each for number, line in enumerate(settings.setup, 1) for each in (line, stop % number)]
    counts = (f"{name}={settings.cores}" for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "SRUN_CPUS_PER_TASK"))
    # srun would otherwise heed the job's --export too, and drop all that these lines set.
    return [f"export SLURM_EXPORT_ENV=ALL {' '.join(counts)}", *lines]


def _as_keyword(option: str) -> str:
    """As submitit spells its own, so that the user's replaces it."""
    return option.replace("-", "_")


def _escaped(value: str | bool) -> str | bool:
    """submitit quotes for a shell, but sbatch also heeds a backslash between quotes."""
    return value.replace("\\", "\\\\") if isinstance(value, str) else value


@contextmanager
def _own_environment(options: Iterable[str]) -> Iterator[None]:
    """Jobs inherit the environment. They must not get the settings of a job that submits them."""
    in_a_job = "SLURM_JOB_ID" in os.environ
    way_to_slurm = {name: os.environ[name] for name in _WAY_TO_SLURM if name in os.environ}
    # To sbatch, such a variable would count for more than the script.
    overruling = [f"SBATCH_{_VARIABLES.get(option, _as_keyword(option).upper())}" for option in options]
    with submitit.helpers.clean_env() if in_a_job else nullcontext(), patch.dict(os.environ, way_to_slurm):
        for name in [*overruling, *(_OF_A_JOB if in_a_job else ())]:
            os.environ.pop(name, None)
        yield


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
    cause, last = ["", "", *(job.stderr() or "").splitlines()][-2:]
    if last.endswith(_SETUP_FAILED):
        return f"{last}{f' ({cause})' * bool(cause)}; see {job.paths.stderr}"
    return f"job {job.job_id} was cancelled or failed; see {job.paths.stderr}"
