"""The built-in benchmarks, and any benchmark by its name or file."""

from importlib import resources
from pathlib import Path

from clgen_bench.data.definition import Definition
from clgen_bench.errors import unknown


def benchmark_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(resources.files("clgen_benchmarks"))).glob("*.yaml"))}


def find_benchmark(reference: str | Path | Definition) -> Definition:
    """By built-in name, by YAML file, or from the definition itself."""
    if isinstance(reference, Definition):
        return reference
    files = benchmark_files()
    if reference in files:
        return Definition.read(files[str(reference)], built_in=True)
    path = Path(reference).expanduser()
    if path.suffix.lower() in (".yaml", ".yml") or path.is_file():
        return Definition.read(path)
    raise unknown("benchmark", reference, files)
