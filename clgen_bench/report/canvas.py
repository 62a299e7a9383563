"""Figures laid out by hand in inches: automatic layout would take most of a report's time."""

import io
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

_LEGEND_ROW = 0.145
_LEGEND_HANDLE = 0.45


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    png: bytes
    pdf: bytes
    wide: bool


def text_inches(texts: list[str], size: float = 7) -> float:
    font = FontProperties(size=size)
    longest = sorted(texts, key=len)[-3:]
    with warnings.catch_warnings(action="ignore"):
        return max(text_to_path.get_text_width_height_descent(text, font, False)[0] for text in longest) / 72


class Canvas:
    """Equal panels in rows, each with its margins (left, bottom, right, top), and a legend below them."""

    def __init__(
        self,
        width: float,
        panels: int,
        columns: int,
        panel_height: float,
        margins: tuple[float, float, float, float],
        legend: Mapping[str, dict[str, Any]] | None = None,
        foot: float = 0.0,
    ) -> None:
        left, bottom, right, top = margins
        legend = legend or {}
        label_width = text_inches(list(legend)) + _LEGEND_HANDLE if legend else 0
        width = max(width, label_width)
        legend_columns = max(1, int(width // label_width)) if legend else 1
        foot += math.ceil(len(legend) / legend_columns) * _LEGEND_ROW + 0.05
        cell_width, cell_height = width / columns, bottom + panel_height + top
        height = math.ceil(panels / columns) * cell_height + foot
        self.figure = Figure(figsize=(width, height))
        self.axes: list[Axes] = []
        for index in range(panels):
            row, column = divmod(index, columns)
            x, y = column * cell_width + left, height - (row + 1) * cell_height + bottom
            box = (x / width, y / height, (cell_width - left - right) / width, panel_height / height)
            self.axes.append(self.figure.add_axes(box))
        if legend:
            handles = [Line2D([], [], **style) for style in legend.values()]
            self.figure.legend(
                handles, list(legend), loc="lower center", ncols=legend_columns, borderpad=0, columnspacing=1
            )

    def picture(self, name: str, caption: str) -> Picture:
        self.figure.savefig(png := io.BytesIO(), format="png", pil_kwargs={"compress_level": 3})
        self.figure.savefig(pdf := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
        return Picture(name, caption, png.getvalue(), pdf.getvalue(), wide=self.figure.get_figwidth() > 5)
