"""Against a real Slurm. `make test-slurm` starts one."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from clgen_bench import run
from clgen_bench.runs.storage import Checkpoint
from tests.support import assert_same_run, wait_until

pytestmark = pytest.mark.slurm

# It dawdles in its second experience for as long as the file "hold" exists.
SLOW = """
import time, submitit
from pathlib import Path
from clgen_strategies.introgan import IntroGAN

class Slow(IntroGAN):
    def step(self, images, labels):
        if self.old_classes == 2 and self.iteration and Path("hold").exists():
            Path(f"at-{self.seed}").write_text(submitit.JobEnvironment().job_id)
            time.sleep(2)
        super().step(images, labels)
"""
STEPS = 100


@pytest.fixture
def sweep(tiny):
    Path("slow.py").write_text(SLOW)
    Path("hold").touch()

    def start(*options):
        arguments = [
            "--benchmark",
            tiny,
            "--strategy",
            "slow.py:Slow",
            "--profile",
            "smoke",
            "--out",
            "runs",
            "--slurm",
        ]
        settings = ["--set", f"iterations={STEPS}", "--set", "slurm.cpus=1", "--set", "slurm.partition=normal"]
        command = [sys.executable, "-m", "clgen_bench", "sweep", *arguments, *settings, *options]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    return start


def slurm(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def job_midway(seed=0):
    marker = Path(f"at-{seed}")
    wait_until(lambda: marker.exists() and marker.read_text())
    time.sleep(0.2)
    return marker.read_text()


def folder(seed=0):
    return next(Path("runs/tiny/Slow").glob(f"*seed{seed}-*"))


def assert_stopped_midway():
    checkpoint = Checkpoint.load(folder() / "checkpoint.pt")
    assert checkpoint.experiences_done == 1
    assert 1 < checkpoint.midway.batches_taken < STEPS


def assert_ends_as_an_unbroken_run(process, tiny):
    output, _ = process.communicate(timeout=300)
    assert process.returncode == 0, output
    assert Path("runs/report/index.html").exists()
    assert_same_run(run(tiny, "slow.py:Slow", profile="smoke", settings={"iterations": STEPS}).path, folder())


def restarts(job):
    return int(slurm("scontrol", "show", "job", job).partition("Restarts=")[2].split()[0])


def test_a_cancelled_job_is_listed_and_the_next_sweep_resumes_it(sweep, tiny):
    process = sweep("--seed", "0,1")
    job, _ = job_midway(0), job_midway(1)
    slurm("scancel", job)
    wait_until(lambda: Checkpoint.load(folder() / "checkpoint.pt").midway)
    Path("hold").unlink()
    output, _ = process.communicate(timeout=300)
    assert process.returncode == 1
    assert "1 of 2 runs failed" in output
    assert "seed 0: job" in output
    assert_stopped_midway()
    assert_ends_as_an_unbroken_run(sweep("--seed", "0,1"), tiny)


@pytest.mark.parametrize("cause", ["pre-emption", "time limit"])
def test_a_job_is_requeued_and_resumes(sweep, tiny, cause):
    process = sweep("--set", "slurm.minutes=2")
    job = job_midway()
    if cause == "pre-emption":
        slurm("sbatch", "--partition=urgent", "--cpus-per-task=2", "--wrap", "sleep 3")
    wait_until(lambda: time.sleep(1) or restarts(job), seconds=200)
    wait_until(lambda: Checkpoint.load(folder() / "checkpoint.pt").midway)
    assert_stopped_midway()
    Path("hold").unlink()
    assert_ends_as_an_unbroken_run(process, tiny)


def test_ctrl_c_cancels_the_jobs(sweep):
    process = sweep("--seed", "0,1,2")
    job_midway()
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    wait_until(lambda: time.sleep(1) or not slurm("squeue", "--noheader"))
    assert_stopped_midway()


def test_an_unknown_partition_is_a_clear_error(sweep):
    process = sweep("--set", "slurm.partition=nowhere")
    output, _ = process.communicate()
    assert process.returncode == 2
    assert "invalid partition" in output.lower()
    assert "Traceback" not in output
