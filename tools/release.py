"""`make release`: writes strategies/released.json, by which a run knows a built-in strategy from an edited one,
and strategies/outlines.json, which lets commands know one without importing it.

Give it after any change to strategies/. If the change alters a method's results, name its module, as in
`make release CHANGED=slda`: that raises the module's revision, and its old runs then get rows of their own.
"""

import ast
import json
import sys
from importlib import import_module
from pathlib import Path

from clgen_bench.config.registry import STRATEGIES
from clgen_bench.runs import outline
from clgen_bench.runs.identity import built_in_digest
from clgen_bench.runs.methods import find_strategy
from clgen_bench.runs.written import BUILT_IN
from clgen_bench.store.migration import released

FILE = Path(__file__).parent.parent / "strategies/released.json"


def released_text(changed=()):
    before, modules = json.loads(FILE.read_text())["modules"], {}
    for file in sorted(FILE.parent.glob("[!_]*.py")):
        name = f"{BUILT_IN}.{file.stem}"
        revision = before.get(name, {"revision": 1})["revision"] + (file.stem in changed)
        modules[name] = {"digest": built_in_digest(import_module(name)), "revision": revision}
    points = {name: point for name, point in STRATEGIES.installed().items() if point.module in modules}
    defaults = {name: point.load().Settings().model_dump(mode="json") for name, point in points.items()}
    shared = import_module("clgen_bench").Settings.model_fields
    defaults = {name: {key: own[key] for key in own if key not in shared} for name, own in defaults.items()}
    return f'{{\n  "modules": {{\n{lines(modules)}\n  }},\n  "defaults": {{\n{lines(defaults)}\n  }}\n}}\n'


def outlines_text():
    points = {name: point for name, point in STRATEGIES.installed().items() if point.module.startswith(BUILT_IN)}
    outlines = {name: {"class": point.value} | outline_of(find_strategy(name)) for name, point in points.items()}
    return f'{{\n  "sources": "{outline.sources_digest()}",\n  "strategies": {{\n{lines(outlines)}\n  }}\n}}\n'


def outline_of(method):
    nodes = ast.walk(ast.parse(method.file_text))
    imports = {node.module.partition(".")[0] for node in nodes if isinstance(node, ast.ImportFrom)}
    settings = {
        key: {"default": default, "description": method.settings_type.model_fields[key].description}
        for key, default in released()["defaults"][method.name].items()
    }
    facts = {"draws": method.draws, "profiles": method.profiles, "settings": settings}
    return {"imports": sorted(imports - sys.stdlib_module_names), "code": method.code.record} | facts


def lines(entries):
    return ",\n".join(f"    {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())


if __name__ == "__main__":
    if unknown := [name for name in sys.argv[1:] if not (FILE.parent / f"{name}.py").exists()]:
        sys.exit(f"there is no strategies/{unknown[0]}.py")
    FILE.write_text(released_text(sys.argv[1:]))
    released.cache_clear()
    outline.FILE.write_text(outlines_text())
