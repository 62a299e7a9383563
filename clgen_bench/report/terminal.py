"""Tables in the terminal."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from clgen_bench.store.folder import RunFolder
from clgen_bench.store.rows import summarise

_PIPE_WIDTH = 400


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else _PIPE_WIDTH
    return console


def terminal_width() -> int:
    return _console().width


def print_table(header: Sequence[str], sections: Iterable[Iterable[Sequence[str | Text]]], title: str = "") -> None:
    console = _console()
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for name in header:
        table.add_column(Text(name), overflow="fold")
    for rows in sections:
        for row in rows:
            table.add_row(*(Text(cell) if isinstance(cell, str) else cell for cell in row))
        table.add_section()
    if title:
        console.print(Text(title, style="bold"), soft_wrap=True)
    console.print(table, "")


def print_scores(folder: RunFolder) -> None:
    record = folder.read_record()
    config, summary = record["config"], record["summary"]
    scores = {name: summary[name] for name in ("ta_acc", "avg_acc", "final_acc", "forgetting")}
    if variant := record["fid_variant"]:
        extractor = record["fid_definitions"][variant]["extractor"]
        scores |= {f"{name}[{extractor}]": summary[name] for name in ("ta_fid", "final_fid")}
    rows = [(name, f"{value:.2f}") for name, value in scores.items() if value is not None]
    rows += [("state", f"{summary['state_bytes'] / 2**20:.2f} MiB"), ("training", f"{summary['train_seconds']:.0f} s")]
    order = f"order {config['order']}" if config["order"] else "own order"
    title = f"{config['strategy']} on {config['benchmark']}: {config['profile']}, {order}, seed {config['seed']}"
    print_table(("score", f"{config['split']} split"), [rows], title)
    print(folder.path)


def print_image_scores(folder: RunFolder, variant: str) -> None:
    definition, rows = folder.read_record()["fid_definitions"][variant], folder.read_rows()
    last = [row for row in rows if row.variant == variant and row.experience == max(row.experience for row in rows)]
    scores = [("ta_fid", f"{summarise(rows, variant)['ta_fid']:.2f}")]
    for metric, digits in (("fid", 2), ("fid_floor", 2), ("kid", 4), ("precision", 3), ("recall", 3)):
        if values := [row.value for row in last if row.metric == metric]:
            scores.append((f"final {metric}", f"{fmean(values):.{digits}f}"))
    title = f"[{definition['extractor']}], {definition['samples']} samples a class ({variant})"
    print_table(("score", "mean over classes"), [scores], title)
    print(folder.metrics_file)
