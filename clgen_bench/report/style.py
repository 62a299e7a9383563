"""How figures look: sized for a paper's columns, and one colour for each strategy."""

import zlib
from collections import Counter
from collections.abc import Iterable
from typing import Any

from clgen_bench.report.comparison import Comparison, Entry

COLUMN = 3.4
PAGE = 7.0
"""Widths in inches."""

RC: dict[Any, Any] = {
    "font.size": 7,
    "axes.titlesize": 7,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1,
    "lines.markersize": 3,
    "xtick.major.size": 2,
    "ytick.major.size": 2,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "savefig.dpi": 200,
    "text.parse_math": False,  # a $ in a name stays a $
}

# From the colour-blind-safe palettes of Okabe and Ito, and of Tol. Markers tell the closer ones apart.
_FIXED = {
    "introgan": "#D55E00",
    "mergan-jtr": "#0072B2",
    "dgr": "#009E73",
    "mergan-ra": "#56B4E9",
    "esgr": "#E69F00",
    "dgm": "#CC79A7",
    "ddgr": "#332288",
    "intronet": "#882255",
    "icarl": "#117733",
    "lwf": "#999933",
    "subset": "#DDCC77",
    "er": "#CC6677",
    "derpp": "#AA4499",
    "introgan-plus": "#EE3377",
    "slda": "#88CCEE",
    "joint": "#000000",
    "finetune": "#999999",
}
_SPARE = ("#997700", "#33BBEE", "#663333", "#CC3311", "#004488", "#DDAA33", "#225555", "#44AA99")
_MARKERS = "osD^vP<X>"
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)))
_BACKGROUND = {"alpha": 0.45, "linewidth": 0.6, "zorder": 1}
"""For reference rows, among which a user's own curves would be lost."""


def strategy_colours(comparisons: Iterable[Comparison]) -> dict[str, str]:
    """A user's strategy gets a spare colour by its name, or the next one if that is taken."""
    colours = dict(_FIXED)
    for name in sorted({entry.strategy for each in comparisons for entry in each.entries} - _FIXED.keys()):
        start = zlib.crc32(name.encode()) % len(_SPARE)
        candidates = _SPARE[start:] + _SPARE[:start]
        colours[name] = min(candidates, key=list(colours.values()).count)
    return colours


def line_styles(entries: list[Entry], colours: dict[str, str]) -> dict[str, dict[str, Any]]:
    """By label. Rows of one strategy share its colour, and differ in dashes and markers."""
    styles, earlier = {}, Counter[str]()
    for entry in sorted(entries, key=lambda entry: (len(entry.runs[0].record["changed"]), entry.label)):
        variant = earlier[entry.strategy]
        earlier[entry.strategy] += 1
        styles[entry.label] = {
            "color": colours[entry.strategy],
            "linestyle": _DASHES[variant % len(_DASHES)],
            "marker": _MARKERS[(list(colours).index(entry.strategy) + variant) % len(_MARKERS)],
        } | (_BACKGROUND if entry.runs[0].reference else {})
    return styles
