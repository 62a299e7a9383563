"""Run folders with chosen scores, for testing and timing reports without training."""

from clgen_bench.store.folder import RunFolder
from clgen_bench.store.rows import Row, summarise


def fabricate(path, strategy="introgan", accuracy=80, order=1, seed=0, fid=None, classes="abcd", record=(), **changed):
    """`fid` is (definition id, value). Keywords that are left over are changed settings."""
    names = [*classes[order - 1 :], *classes[: order - 1]]
    config = {"iterations": 100, "batch_size": 32, "width": 16, "lr": 0.002, "selection": "max", "split": "test"}
    config |= {"images_per_class": None, "evaluations": 2, "benchmark": "toy"} | changed
    rows = []
    for experience in range(1, len(names) // 2 + 1):
        for step in range(1, config["evaluations"] + 1):
            iteration = step * config["iterations"] // config["evaluations"]
            rows += [
                Row(experience, iteration, "accuracy", None, task + 1, None, accuracy) for task in range(experience)
            ]
        for name in names[: 2 * experience]:
            rows += [Row(experience, iteration, "confusion", other, None, name, 1) for other in {name, names[0]}]
            if fid:
                rows += [
                    Row(experience, iteration, m, fid[0], None, name, v) for m, v in (("fid", fid[1]), ("samples", 50))
                ]
        rows.append(Row(experience, iteration, "state_bytes", None, None, None, 2**20))
    definition = {"weights": "0" * 16, "input_size": 64, "precision": "float32", "samples": 50, "real": "all"}
    folder = RunFolder(path)
    folder.write_rows(rows)
    folder.write_record(
        {
            "format": 1,
            "status": "finished",
            "config": config
            | {"strategy": strategy, "profile": "fast", "order": order, "seed": seed, "class_order": names},
            "changed": changed,
            "budget": {key: config[key] for key in ("iterations", "batch_size", "width")},
            "departure": None,
            "experiences": [names[start : start + 2] for start in range(0, len(names), 2)],
            "image_shape": [1, 28, 28],
            "dataset_checksum": "d" * 64,
            "strategy": {
                "installed": True,
                "draws": "unconditional" if strategy == "dgr" else "conditional",
                "bound": "upper" if strategy == "joint" else None,
                "source": None,
            },
            "fid_variant": fid and fid[0],
            "fid_definitions": {fid[0]: definition | {"extractor": fid[0].partition("-")[0]}} if fid else {},
            **{"code_version": "0", "hardware": "a CPU", "threads": 2, "precision": "float32"},
            "summary": summarise(rows, fid and fid[0]) | {"train_seconds": 10},
        }
        | dict(record)
    )
    return folder
