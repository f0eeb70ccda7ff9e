import csv
import io
import re
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from numpy.testing import assert_allclose

from iclpde.drawing import canvas, draw, inline_svg, literal, plot_csv, render, save_plot
from iclpde.evidence import Plot, Series

M = 2.0 ** np.arange(3, 10)
RATE = Plot(
    "rate",
    "A rate",
    "$m$",
    "error",
    [
        Series("measured", M, 1 / M, 0.9 / M, 1.1 / M),
        Series("bound", M, 3 / M, style="bound", group="measured"),
    ],
    slopes=[-1],
)


def settings():
    return {key: matplotlib.rcParams[key] for key in matplotlib.rcParams if key != "backend"}


def drawn(plot):
    with canvas(4, 3) as figure:
        draw(plot, figure.add_subplot())
        return figure.axes[0]


def test_the_bytes_do_not_depend_on_the_users_settings_and_leave_them_alone():
    first = render(RATE, ["pdf", "svg", "png"])
    with matplotlib.rc_context({"font.size": 30, "lines.linewidth": 9, "savefig.transparent": True}):
        before = settings()
        assert render(RATE, ["pdf", "svg", "png"]) == first
        assert settings() == before
    assert first["pdf"].startswith(b"%PDF") and b"Type3" not in first["pdf"] and b"Date" not in first["pdf"]


@pytest.mark.parametrize("slope", [-1, -0.5, 2, -12])
def test_a_reference_triangle_has_its_slope_in_the_datas_units(slope):
    axes = drawn(replace(RATE, slopes=[slope]))
    outline = axes.get_lines()[-1].get_xydata()
    assert np.all((outline > 0) & (outline < 1))
    (x0, y0), (x1, y1) = np.log(axes.transData.inverted().transform(axes.transAxes.transform(outline[:2])))
    assert (y1 - y0) / (x1 - x0) == pytest.approx(slope)


def test_each_reference_triangle_sits_beside_the_curve_of_its_slope():
    curves = [Series("first", M, 10 / M), Series("second", M, M**-2)]
    axes = drawn(replace(RATE, series=curves, slopes=[-1, -2]))
    for own, triangle in enumerate(axes.get_lines()[2:]):
        x, y = (axes.transAxes - axes.transData).transform(triangle.get_xydata()[:2].mean(axis=0))
        gaps = np.abs(np.log(y / np.array([10 / x, x**-2])))
        assert gaps.argmin() == own and 0.1 < gaps[own] < 1.5


def test_a_group_shares_a_colour():
    measured, bound, _ = drawn(RATE).get_lines()
    assert measured.get_markeredgecolor() == bound.get_color()
    assert measured.get_linestyle() != bound.get_linestyle()


def test_shares_are_stacked():
    shares = [Series(name, [0, 1], y, style="share") for name, y in [("a", [1, 2]), ("b", [10, 20])]]
    axes = drawn(Plot("budget", "", "", "", shares, "linear", "linear"))
    assert set(axes.collections[1].get_paths()[0].vertices[:, 1]) == {1, 2, 11, 22}
    assert axes.get_ylim()[1] > 22


def test_a_vanishing_guide_does_not_squash_the_measurements():
    bottom, top = drawn(
        replace(RATE, series=[*RATE.series, Series("", M, np.exp(-M), style="bound")])
    ).get_ylim()
    assert 1e-6 < bottom < 1 / M[-1] and top > 3 / M[0]


def test_an_exact_zero_is_marked_on_a_log_axis():
    axes = drawn(replace(RATE, series=[Series("exact", [1, 2, 4], [1, 0, 0.5])], slopes=()))
    mark = axes.get_lines()[0]
    assert_allclose(
        (mark.get_transform() - axes.transData).transform(mark.get_xydata()), [[2, axes.get_ylim()[0]]]
    )


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("y", [[0, 0], [np.nan, np.inf], [1e-300, 1e300], [1, 1]])
def test_degenerate_data_can_be_drawn(y):
    assert render(replace(RATE, series=[Series(literal(r"$\nonsense$ _"), [1, 2], y)]), ["svg"])["svg"]


@pytest.mark.parametrize("start", [3e-20, 0.7, 2e6])
@pytest.mark.parametrize("decades", [0.05, 0.7, 1, 2, 3, 8, 20])
def test_a_log_axis_has_a_few_distinct_labels(start, decades):
    axes = drawn(replace(RATE, series=[Series("", M, start * np.logspace(0, decades, len(M)))]))
    low, high = axes.get_ylim()
    labels = [text.get_text() for text in axes.get_yticklabels() if low <= text.get_position()[1] <= high]
    assert 2 <= len(labels) == len(set(labels)) <= 8 and all(labels)
    assert [text.get_text() for text in axes.get_xticklabels()] == [str(2**power) for power in range(3, 10)]


def test_the_csv_holds_every_digit():
    rows = list(csv.DictReader(io.StringIO(plot_csv(RATE))))
    assert [float(row["low"]) for row in rows[:7]] == (0.9 / M).tolist()
    assert rows[7] == {"series": "bound", "style": "bound", "x": "8.0", "y": "0.375", "low": "", "high": ""}


def test_an_inline_svg_refers_only_to_its_own_ids():
    svg = inline_svg(render(RATE, ["svg"])["svg"], "mine")
    ids = {node.get("id") for node in ElementTree.fromstring(svg).iter()} - {None}
    assert all(name.startswith("mine-") for name in ids) and "<style" not in svg
    assert set() < set(re.findall(r'(?:href="|url\()#([^")]+)', svg)) <= ids


def test_bad_plots_and_names_are_refused(tmp_path):
    with pytest.raises(ValueError, match="one length"):
        drawn(replace(RATE, series=[Series("short", M, M[:3])]))
    with pytest.raises(ValueError, match=r"\.pdf, \.png or \.svg"):
        save_plot(RATE, tmp_path / "plot.docx")
