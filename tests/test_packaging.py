import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import clgen_bench
from tests.support import ROOT


def test_every_public_name_exists():
    assert "Strategy" in clgen_bench.__all__
    assert all(getattr(clgen_bench, name) for name in clgen_bench.__all__)


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    unneeded = shutil.ignore_patterns(".*", "results", "tests", "build", "*.egg-info")
    shutil.copytree(ROOT, "source", ignore=unneeded)
    shutil.copytree(ROOT / "results/reference", "source/results/reference")
    pip, options = [sys.executable, "-m", "pip"], ["--quiet", "--no-deps", "--no-index"]
    subprocess.run([*pip, "wheel", *options, "--no-build-isolation", "./source"], check=True)
    (wheel,) = Path().glob("*.whl")
    assert wheel.stat().st_size < 8e6
    subprocess.run([*pip, "install", *options, "--no-compile", "--target", "site", wheel], check=True)
    shutil.rmtree("source")
    packages = {path.name for path in Path("site").iterdir() if not path.name.endswith("-info")}
    assert packages == {"bin", "clgen_bench", "clgen_benchmarks", "clgen_reference", "clgen_strategies"}

    code = (
        "import sys\n"
        "from clgen_bench.cli import main\n"
        "main('run --benchmark fmnist-2cls --strategy introgan --profile smoke'.split())\n"
        "main('report results'.split())\n"
        "main('report site/clgen_reference/fmnist-2cls/dgr --reference --out beside'.split())\n"
        "main('new-strategy mine'.split())\n"
        "print({module.__file__ for name, module in sys.modules.items() if name.startswith('clgen_')})"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    output = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True
    ).stdout
    assert "site/clgen_benchmarks/__init__.py" in output
    assert f"{ROOT}/" not in output
    assert Path("results/report/index.html").exists()
    assert "introgan" in Path("beside/table.md").read_text()
    assert Path("beside/figures/fmnist-2cls-samples.png").exists()


def test_our_strategies_use_the_public_api_alone():
    files = list((ROOT / "strategies").glob("*.py"))
    assert files
    assert [file.name for file in files if "clgen_bench." in file.read_text()] == []


LAYERS = (
    "errors threads files config store data devices nets checkpoints learners plugins metrics runs reports sweeps api "
    "authoring cli"
)


def test_each_package_imports_only_those_before_it():
    order = LAYERS.split()
    wrong = set()
    for file in (ROOT / "clgen_bench").glob("**/[!_]*.py"):
        own = file.relative_to(ROOT / "clgen_bench").parts[0].removesuffix(".py")
        allowed = [*order[: order.index("data")], own] if own == "reports" else order[: order.index(own) + 1]
        wrong |= {
            (own, other) for other in re.findall(r"from clgen_bench\.(\w+)", file.read_text()) if other not in allowed
        }
    assert wrong == set()
