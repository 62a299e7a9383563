"""Run folders with chosen scores, for testing and timing reports without training."""

from clgen_bench.store.folder import RunFolder
from clgen_bench.store.rows import Row, summarise


def fabricate(
    path,
    strategy="introgan",
    accuracy=80,
    order=1,
    seed=0,
    fid=None,
    classes="abcd",
    *,
    per_class=(),
    logged=(),
    steps=None,
    code=(),
    measured=(),
    test_set=(),
    imported=False,
    record=(),
    **changed,
):
    """`fid` is (definition id, value), and `per_class` has further metrics that are keyed like it.

    `code`, `measured`, `test_set` and `record` update those parts of run.json. Other keywords are changed settings.
    """
    names = [*classes[order - 1 :], *classes[: order - 1]]
    experiences = [names[start : start + 2] for start in range(0, len(names), 2)]
    config = {"iterations": 100, "batch_size": 32, "width": 16, "lr": 0.002, "selection": "max", "split": "test"}
    config |= {"images_per_class": None, "evaluations": 2, "benchmark": "toy"} | changed
    steps = steps or config["iterations"]
    measurements = 1 if imported else min(steps, config["evaluations"])
    rows = []
    for experience in range(1, len(experiences) + 1):
        for step in range(1, measurements + 1):
            now = (experience, step * steps // measurements)
            rows += [Row(*now, "logged", name, None, None, value) for name, value in dict(logged).items()]
            if accuracy is not None:
                rows += [Row(*now, "accuracy", None, task + 1, None, accuracy) for task in range(experience)]
        for name in names[: 2 * experience]:
            if accuracy is not None:
                rows += [Row(*now, "confusion", other, None, name, 1) for other in dict.fromkeys([name, names[0]])]
            if fid:
                values = {"fid": fid[1], "samples": 50, "real": 600, "fid_floor": 1} | dict(per_class)
                rows += [Row(*now, key, fid[0], None, name, each) for key, each in values.items() if each is not None]
        if not imported:
            rows.append(Row(*now, "state_bytes", None, None, None, 2**20))
    definition = {"weights": "0" * 16, "input_size": 64, "precision": "float32", "samples": 50, "real": "all"}
    counts = {"steps": steps, "updates": 2 * steps, "images": config["batch_size"] * steps}
    counts = {key: [count] * len(experiences) for key, count in counts.items()} | {"weights": 1000, "departures": []}
    machine = {"hardware": "a CPU", "threads": 2, "precision": "float32"}
    unclaimed = {"ta_acc": None, "train_seconds": None} if imported else {}
    folder = RunFolder(path)
    folder.write_rows(rows)
    folder.write_record(
        {
            "format": 2,
            "status": "finished",
            "config": config
            | {"strategy": strategy, "profile": config.get("profile", "fast"), "order": order, "seed": seed}
            | {"class_order": names},
            "changed": {key: value for key, value in changed.items() if key not in ("benchmark", "profile")},
            "budget": {key: config[key] for key in ("iterations", "batch_size", "width")},
            "departure": None,
            "experiences": experiences,
            "image_shape": [1, 28, 28],
            "dataset_checksum": "d" * 64,
            "benchmark_file": None,
            "strategy": {
                "installed": not code and not imported,
                "draws": "unconditional" if strategy == "dgr" else "conditional",
                "bound": {"joint": "upper", "finetune": "lower"}.get(strategy),
            },
            "code": {"digest": None, "file": None, "listing": {} if code else None, "unknown": None} | dict(code),
            "measured": None if imported or measured is None else counts | dict(measured),
            "test_set": {"held_out": False, "copies": 0, "images": 400} | dict(test_set),
            "imported": imported,
            "fid_variant": fid and fid[0],
            "fid_definitions": {fid[0]: definition | {"extractor": fid[0].partition("-")[0]}} if fid else {},
            "code_version": "0",
            **(dict.fromkeys(machine) if imported else machine),
            "summary": summarise(rows, fid and fid[0]) | {"train_seconds": 10} | unclaimed,
        }
        | dict(record)
    )
    return folder
