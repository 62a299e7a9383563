"""How figures look: sized for a paper's columns, with a colour of its own for each row."""

from collections.abc import Sequence
from typing import Any

from clgen_bench.reports.comparison import Entry

Style = dict[str, Any]
Styles = dict[Entry, Style]

COLUMN = 3.4
PAGE = 7.0
"""Widths in inches."""

RC: dict[Any, Any] = {
    "font.size": 7,
    "axes.titlesize": 7,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "lines.linewidth": 1,
    "lines.markersize": 3,
    "xtick.major.size": 2,
    "ytick.major.size": 2,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "savefig.dpi": 200,
    "text.parse_math": False,  # a $ in a name stays a $
}

# The first six follow the colour-blind-safe palettes of Okabe and Ito, and of Tol. Each later one is the farthest
# in CIELAB from those before it, and from black and grey.
_PALETTE = [
    *("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#332288", "#E6B800"),
    *("#555500", "#77BB22", "#FF3366", "#DD77FF", "#772222", "#FFAA88"),
    *("#00CCEE", "#CC0088", "#0077FF", "#005555", "#BBBB66", "#553355"),
]
_USUAL = {
    "introgan": "#D55E00",
    "mergan-jtr": "#0072B2",
    "dgr": "#009E73",
    "introgan-plus": "#CC79A7",
    "joint": "#000000",
    "finetune": "#999999",
}
"""So that the commonest rows look the same in all of a paper's figures."""
_MARKERS = "osD^vP<X>"
_DASHES = ("-", "--", ":", "-.")


def line_styles(strategies: Sequence[str]) -> list[Style]:
    """One for each line, by its strategy. Dashes tell lines apart once the colours run out."""
    usual = {strategies.index(name): colour for name, colour in _USUAL.items() if name in strategies}
    free = [colour for colour in _PALETTE if colour not in usual.values()]
    others = [index for index in range(len(strategies)) if index not in usual]
    looks = {index: (colour, "-") for index, colour in usual.items()}
    for number, index in enumerate(others):
        looks[index] = free[number % len(free)], _DASHES[number // len(free) % len(_DASHES)]
    return [
        {"color": colour, "linestyle": dashes, "marker": _MARKERS[index % len(_MARKERS)]}
        for index, (colour, dashes) in sorted(looks.items())
    ]


def row_styles(entries: list[Entry]) -> Styles:
    """A user's own rows choose their colours first. The reference's are thin, and lie behind them."""
    own_first = sorted(entries, key=lambda entry: entry.reference)
    styles = dict(zip(own_first, line_styles([entry.strategy for entry in own_first]), strict=True))
    behind = {"linewidth": 0.6, "markersize": 2.2, "zorder": 1.5}
    return {entry: styles[entry] | (behind if entry.reference else {}) for entry in entries}
