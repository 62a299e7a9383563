"""Against a real Slurm. `make test-slurm` starts one."""

import json
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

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


# It notes what Slurm has given it.
WITNESS = """
import subprocess
from clgen_strategies.finetune import Finetune

class Witness(Finetune):
    def end(self):
        subprocess.run("scontrol show job $SLURM_JOB_ID >job; env -0 >environment", shell=True, check=True)
"""


def seen():
    variables = (each.partition("=")[::2] for each in Path("environment").read_text().split("\0"))
    return Path("job").read_text(), dict(variables)


@pytest.fixture
def witnessed(tiny):
    def command(settings, *options):
        Path("witness.py").write_text(WITNESS)
        sweep = {"benchmark": tiny, "strategy": "witness.py:Witness", "profile": "smoke", "out": "my runs"}
        Path("sweep.yaml").write_text(json.dumps(sweep | {"slurm": {"cpus": 1} | settings}))
        return [sys.executable, "-m", "clgen_bench", "sweep", "sweep.yaml", "--slurm", *options]

    return command


def test_every_option_reaches_the_job_as_it_was_written(witnessed, monkeypatch):
    monkeypatch.setenv("SBATCH_PARTITION", "nowhere")
    comment = """it's "#1" \\ $(touch ran)"""
    settings = {
        "partition": "urgent",
        "qos": "normal",
        "constraint": "fast|fast",
        "gpus": 1,
        "gpu_type": "a100",
        "memory_per_gpu_gb": 3,
        "minutes": 7,
        "setup": ["module() { export LOADED=$2; }", "module load cuda/12"],
        "options": {"comment": comment, "job-name": "mine", "contiguous": True},
    }
    slurm(*witnessed(settings, "--device", "cpu"))
    job, environment = seen()
    expected = ("Partition=urgent", "Features=fast|fast", "gpu:a100:1", "MemPerTres=gres:gpu:3072", "Contiguous=1")
    assert [each for each in (*expected, "TimeLimit=00:07:00", "JobName=mine", comment) if each not in job] == []
    assert (environment["LOADED"], environment["SLURM_GPUS_ON_NODE"]) == ("cuda/12", "1")
    assert not Path("ran").exists()
    # Only a cluster that keeps accounts shows a job's QOS.
    assert "#SBATCH --qos=normal\n" in next(Path("my runs/slurm").glob("*.sh")).read_text()


def test_a_sweep_inside_a_job_does_not_inherit_its_settings(witnessed):
    outer = ["--wait", "--gpus=v100:1", "--mem-per-cpu=123", "--output=outer.log"]
    slurm("sbatch", *outer, "--wrap", shlex.join(witnessed({"memory_gb": 2})))
    job, environment = seen()
    assert "MinMemoryNode=2G" in job
    assert environment.keys() & {"SLURM_MEM_PER_CPU", "SLURM_GPUS", "CUDA_VISIBLE_DEVICES"} == set()


def test_a_failed_line_of_the_setup_stops_the_job(witnessed):
    result = subprocess.run(witnessed({"setup": ["true", "absent load cuda", "true"]}), capture_output=True, text=True)
    assert result.returncode == 1
    assert "line 2 of slurm.setup failed" in result.stderr
    assert "absent: command not found" in result.stderr
    assert not Path("job").exists()


@pytest.mark.skipif(torch.cuda.is_available(), reason="the job's GPU would work")
def test_a_job_whose_gpu_does_not_work_fails_and_says_so(witnessed):
    result = subprocess.run(witnessed({"gpus": 1}), capture_output=True, text=True)
    assert (result.returncode, "no CUDA GPU" in result.stderr) == (1, True)
