"""What the figures draw, read from their axes."""

from itertools import combinations

import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.font_manager import findfont
from PIL import Image

from clgen_bench.reports.canvas import Canvas, Picture
from clgen_bench.reports.fonts import fonts_for
from clgen_bench.reports.style import line_styles
from clgen_bench.reports.writing import report


@pytest.fixture
def figures(monkeypatch):
    """The figures of a report on runs/, by name. They are not rendered."""
    drawn = {}

    def keep(canvas, name, caption):
        drawn[name] = canvas.figure
        return Picture(name, caption, b"", b"", False)

    monkeypatch.setattr(Canvas, "picture", keep)
    return lambda **layout: report("runs", **layout) and drawn


def legend(figure):
    return [text.get_text() for text in figure.legends[0].texts]


def test_a_legend_names_a_copier_as_one(add, figures):
    add("mine", 90, fid=("net-1", 20), per_class={"copies": 99})
    add("introgan", 80, fid=("net-1", 40), per_class={"copies": 0})
    assert legend(figures()["fid-net-1"]) == ["mine (copies)", "introgan"]


def test_a_curve_and_its_band_are_over_orders_with_seeds_averaged_first(add, figures):
    for order, seed, accuracy in ((1, 0, 79), (1, 1, 80), (1, 2, 81), (2, 0, 82)):
        add("introgan", accuracy, order, seed, steps=100 * order, logged={"loss": accuracy})
    drawn = figures()
    for name in ("accuracy", "training"):
        axes = drawn[name].axes[0]
        assert axes.lines[0].get_xydata().tolist() == [[0.5, 81], [1, 81], [1.5, 81], [2, 81]]
        band = axes.collections[0].get_paths()[0].vertices[:, 1]
        assert (band.min(), band.max()) == pytest.approx((81 - 12.706, 81 + 12.706), abs=1e-3)


def test_figures_have_the_chosen_rows_and_a_far_lower_bound_squashes_none(add, figures):
    for name, accuracy in (("introgan", 90), ("dgr", 85), ("er", 50), ("finetune", 20)):
        add(name, accuracy)
    drawn = figures(rows="dgr=DGR,introgan,finetune", columns="ta_acc=Accuracy,state_bytes")
    for name in ("accuracy", "classes-seen", "cost"):
        assert legend(drawn[name]) == ["DGR", "introgan", "finetune (lower bound)"]
        assert 80 < drawn[name].axes[0].get_ylim()[0] < 85
        assert "↓ finetune ends at 20.0" in [text.get_text() for text in drawn[name].axes[0].texts]
    assert drawn["cost"].axes[0].get_ylabel() == "Accuracy"
    assert figures()["classes-seen"].axes[0].get_ylim()[0] < 20


def test_twenty_rows_have_clearly_different_colours():
    strategies = ["joint", "finetune", "dgr", "dgr", *["mine"] * 16]
    colours = [np.array(to_rgb(style["color"])) for style in line_styles(strategies)]
    assert min(np.linalg.norm(one - other) for one, other in combinations(colours, 2)) > 0.2
    assert line_styles(["dgr"])[0]["color"] == line_styles(strategies)[2]["color"]


def test_each_score_is_drawn_against_a_varied_setting(add, figures):
    for selection, gain in (("max", 0), ("min", 1)):
        for iterations, accuracy in ((1000, 70), (10, 50), (100, 60)):
            add("er", accuracy + gain, selection=selection, iterations=iterations)
    add("dgr", 99)
    drawn = figures(columns="final_acc,ms_per_step", rows="er=ER,dgr")
    accuracy, speed = drawn["vary-iterations"].axes
    assert legend(drawn["vary-iterations"]) == ["ER (selection=min)", "ER (selection=max)"]
    assert accuracy.lines[0].get_xydata().tolist() == [[10, 51], [100, 61], [1000, 71]]
    assert (accuracy.get_xscale(), speed.get_ylabel()) == ("log", "Step (ms)")
    assert [label.get_text() for label in drawn["vary-selection"].axes[0].get_xticklabels()] == ["max", "min"]


def test_among_many_classes_each_sample_stands_over_its_own_name(add, figures):
    folder = add(classes=list(map(str, range(40))), evaluations=1)
    folder.grid_file(1).parent.mkdir()
    for experience in range(1, 21):
        shades = np.arange(2 * experience, dtype=np.uint8).repeat(28)
        Image.fromarray(np.tile(shades[:, None], 56)).save(folder.grid_file(experience))
    (axes,) = figures()["samples"].axes
    names = [int(label.get_text()) for label in axes.get_xticklabels()]
    assert names == axes.images[0].get_array()[-1, ::28, 0].tolist() == list(range(0, 40, 4))
    assert [int(label.get_text()) for label in axes.get_yticklabels()] == list(range(2, 21, 2))


def test_an_installed_font_draws_what_the_usual_one_lacks(monkeypatch, caplog):
    monkeypatch.setattr("clgen_bench.reports.fonts.findSystemFonts", lambda: [findfont("STIXGeneral"), __file__])
    with fonts_for(["plain", "\N{HIRAGANA LETTER NO}"]):
        assert matplotlib.rcParams["font.family"] == ["DejaVu Sans", "STIXGeneral"]
    assert not caplog.text
    with fonts_for(["猫"]):
        assert "no installed font has 猫" in caplog.text
