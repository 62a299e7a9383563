"""`make release`: writes strategies/released.json, by which a run knows a built-in strategy from an edited one.

Give it after any change to strategies/. If the change alters a method's results, name its module, as in
`make release CHANGED=slda`: that raises the module's revision, and its old runs then get rows of their own.
"""

import json
import sys
from importlib import import_module
from pathlib import Path

from clgen_bench.config.registry import STRATEGIES
from clgen_bench.runs.identity import built_in_digest
from clgen_bench.runs.written import BUILT_IN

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

    def lines(entries):
        return ",\n".join(f"    {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())

    return f'{{\n  "modules": {{\n{lines(modules)}\n  }},\n  "defaults": {{\n{lines(defaults)}\n  }}\n}}\n'


if __name__ == "__main__":
    if unknown := [name for name in sys.argv[1:] if not (FILE.parent / f"{name}.py").exists()]:
        sys.exit(f"there is no strategies/{unknown[0]}.py")
    FILE.write_text(released_text(sys.argv[1:]))
