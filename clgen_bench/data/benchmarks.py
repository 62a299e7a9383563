"""The built-in benchmarks, and any benchmark by its name, its file or its data."""

from importlib import resources
from pathlib import Path

from clgen_bench.data.bare import BareData, is_data
from clgen_bench.data.definition import Definition
from clgen_bench.errors import UserError, unknown


def benchmark_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(resources.files("clgen_benchmarks"))).glob("*.yaml"))}


def find_benchmark(reference: str | Path | Definition) -> Definition:
    """By built-in name, by YAML file, by the path of its data, or from the definition itself."""
    if isinstance(reference, Definition):
        return reference
    files = benchmark_files()
    if reference in files:
        return Definition.read(files[str(reference)], built_in=True)
    path = Path(reference).expanduser()
    if str(reference) and is_data(path):
        return BareData.at(path)
    if path.suffix.lower() in (".yaml", ".yml") or path.is_file():
        return Definition.read(path)
    if len(path.parts) > 1:
        raise UserError(f"there is no benchmark file or folder {path}")
    raise unknown("benchmark", reference, files)
