"""Tables in the terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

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
