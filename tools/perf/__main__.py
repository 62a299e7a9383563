"""Speed benchmarks: `make perf`, or `make perf ONLY="sweep report"`. They gate nothing."""

import os
import sys
import tempfile
from contextlib import chdir

import torch

from clgen_bench.devices.hardware import hardware_name
from tools.perf import against_baseline, commands, default_run, everything, inception, loading, steps, stock, threads

BENCHMARKS = {
    "steps": steps.against_naive,
    "default": default_run.against_the_paper,
    "step": against_baseline.step,
    "outside": against_baseline.outside_steps,
    "start-up": against_baseline.start_up,
    "many-classes": against_baseline.many_classes,
    "threads": threads.sharing,
    "inception": inception.against_torch_fidelity,
    "avalanche": stock.against_avalanche,
    "strategies": everything.strategies,
    "commands": everything.commands,
    "classes": steps.against_classes,
    "logging": steps.logging,
    "plus": steps.plus_against_introgan,
    "sweep": commands.sweep,
    "report": commands.report,
    "help": commands.help_,
    "folder": loading.folder,
    "npz": loading.npz,
    "large": loading.larger_than_memory,
}

print(f"{hardware_name(torch.device('cpu'))}, {torch.backends.cpu.get_cpu_capability()}, {os.cpu_count()} cores")
for name in sys.argv[1:] or BENCHMARKS:
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for line in BENCHMARKS[name]():
            print(f"{name}: {line}", flush=True)
