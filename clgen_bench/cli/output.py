"""What the commands print of one run."""

from clgen_bench.reports.terminal import print_table
from clgen_bench.runs.scoring import final_image_scores
from clgen_bench.store.folder import RunFolder

_LARGE_FLOOR = 0.2
"""The share of an FID from which on its floor is shown beside it."""


def print_scores(folder: RunFolder) -> None:
    record = folder.read_record()
    config, summary = record["config"], record["summary"]
    scores = {name: summary[name] for name in ("ta_acc", "avg_acc", "final_acc", "forgetting")}
    if variant := record["fid_variant"]:
        extractor = record["fid_definitions"][variant]["extractor"]
        scores |= {f"{name}[{extractor}]": summary[name] for name in ("ta_fid", "final_fid")}
    rows = [(name, f"{value:.2f}") for name, value in scores.items() if value is not None]
    images = final_image_scores(folder, variant) if variant else {}
    if "final_fid_floor" in images and images["final_fid_floor"] >= _LARGE_FLOOR * images["final_fid"]:
        floor = f"{images['final_fid_floor']:.2f}, with {images['final_real']:.0f} real images a class"
        rows.append(("a perfect generator's FID", floor))
    if not record["imported"]:
        rows.append(("state", f"{summary['state_bytes'] / 2**20:.2f} MiB"))
        rows.append(("training", f"{summary['train_seconds']:.0f} s"))
    if copies := record["test_set"]["copies"]:
        rows.append(("copied images", f"{copies:,} of the {record['test_set']['images']:,} scored are training images"))
    departures = [record["departure"], *(record["measured"] or {}).get("departures", [])]
    rows += [("left the budget", departure) for departure in departures if departure]
    scored = "held-out fifth" if record["test_set"]["held_out"] else f"{config['split']} split"
    order = f"order {config['order']}" if config["order"] else "own order"
    title = f"{config['strategy']} on {config['benchmark']}: {config['profile']}, {order}, seed {config['seed']}"
    print_table(("score", scored), [rows], title)
    print(folder.path)


def print_image_scores(folder: RunFolder, variant: str) -> None:
    definition = folder.read_record()["fid_definitions"][variant]
    digits = {"final_kid": 4, "final_precision": 3, "final_recall": 3, "final_samples": 0, "final_real": 0}
    scores = [
        (name.replace("final_", "final "), f"{value:.{digits.get(name, 2)}f}")
        for name, value in final_image_scores(folder, variant).items()
    ]
    title = f"[{definition['extractor']}], {definition['samples']} samples a class ({variant})"
    print_table(("score", "mean over classes"), [scores], title)
    print(folder.metrics_file)
