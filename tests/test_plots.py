from dataclasses import replace
from io import StringIO

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import COSTS, fish, with_gaps
from matplotlib.collections import PathCollection
from matplotlib.contour import ContourSet
from scipy import integrate

import pmdecide as pmd
from pmdecide import plots
from pmdecide._drawing.style import style
from pmdecide._math.isosurface import zero_surface

PLOTS = [
    (plots.densities, {"feature": "x1"}),
    (plots.posteriors, {"feature": "x1"}),
    (plots.risks, {"feature": "x1"}),
    (plots.decision_regions, {"features": ["x2", "x0"]}),
    (plots.fisher_plane, {}),
    (plots.decision_surface, {}),
]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def fit():
    data = with_gaps(fish(), 0.05).assign(pond=lambda f: np.where(f["x0"] > 10, "north", "south"), year=1)
    return pmd.fit(data, "kind", random_seed=1)


def contours(ax, filled):
    return [each for each in ax.collections if isinstance(each, ContourSet) and each.filled == filled]


def points(ax):
    return np.vstack([each.get_offsets() for each in ax.collections if isinstance(each, PathCollection)])


@pytest.mark.parametrize(("plot", "options"), PLOTS)
def test_plots_use_the_axes_given(fit, plot, options):
    ax = plt.figure().add_subplot(projection="3d" if plot is plots.decision_surface else None)
    assert plot(fit, COSTS, ax=ax, **options) is ax
    assert len(plt.get_fignums()) == 1 and ax.get_xlabel() and ax.get_ylabel()
    assert any("release" in text.get_text() for text in ax.get_legend().get_texts())


def test_regions_show_what_decide_does(fit):
    shares = {"pike": 0.2, "bream": 0.5, "carp": 0.3}
    ax = plots.decision_regions(fit, COSTS, features=["x2", "x0"], prevalence=shares, uncertainty=False)
    rows = fish().assign(x1=np.nan, pond=None, year=1)
    actions = fit.decide(rows, COSTS, prevalence=shares, unmeasured=["x1", "pond"]).actions
    names = [
        text.get_text()[7:] for text in ax.get_legend().get_texts() if text.get_text().startswith("decide")
    ]
    for name, region in zip(names, contours(ax, True), strict=True):
        rings = [type(path)(ring) for path in region.get_paths() for ring in path.to_polygons()]
        inside = sum(ring.contains_points(rows[["x2", "x0"]]) for ring in rings) % 2 == 1
        assert (inside != (actions == name)).sum() <= 1


def test_the_drawn_boundary_is_the_parabola():
    model = pmd.known({1: [3, 6], 2: [3, -2]}, {1: np.diag([0.5, 2]), 2: 2})
    x, y = contours(plots.decision_regions(model), False)[0].get_paths()[0].vertices.T
    np.testing.assert_allclose(y, 3.514 - 1.125 * x + 0.1875 * x**2, atol=2e-3)


def test_the_hatched_area_is_the_bayes_error():
    model = pmd.known({"a": 0, "b": 1, "c": 3}, {"a": 1, "b": 4, "c": 0.5})
    x, y = plots.densities(model, limits=(-12, 12)).collections[0].get_paths()[0].vertices.T
    assert abs(integrate.trapezoid(y, x)) == pytest.approx(model.bayes_error(), abs=1e-3)


def test_the_band_narrows_with_more_rows():
    def area(n):
        data = fish(d=2, sizes={"pike": n, "carp": n})
        ax = plots.decision_regions(
            pmd.fit(data, "kind", pmd.Gaussian("shared"), random_seed=1), limits=[(5, 15)] * 2
        )
        ax.figure.canvas.draw()
        band = contours(ax, True)[-1]
        assert 0 < band.get_facecolor()[0, 3] < 1
        rings = band.get_paths()[0].to_polygons()
        return abs(sum(integrate.trapezoid(*ring.T) for ring in rings))

    assert 0 < area(3000) < area(30) / 4


def test_training_rows_can_be_left_out(fit):
    assert len(points(plots.decision_regions(fit, uncertainty=False))) > 50
    without = plots.decision_regions(fit, data=False)
    bare = plots.decision_regions(pmd.Fit(replace(fit._fitted, dataset=None)))
    assert len(points(without)) == 3 and without.axis() == bare.axis()


def test_one_members_ellipses_do_not_pass_for_the_averages(fit):
    def last_entry(classifier):
        ax = plots.decision_regions(classifier, uncertainty=False)
        return " ".join(ax.get_legend().get_texts()[-1].get_text().split())

    assert last_entry(fit) == f"1 and 2 sd under just one of {len(fit.members)} members"
    assert last_entry(fit.members[0]) == "1 and 2 sd"


def test_a_surface_lies_on_its_zero_set():
    grid = np.array(np.meshgrid(*[np.linspace(-2, 2, 25)] * 3, indexing="ij"))
    triangles, _ = zero_surface(2.1 - (grid**2).sum(axis=0), grid.reshape(3, -1))
    sides = triangles[:, 1:] - triangles[:, :1]
    area = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1).sum() / 2
    assert area == pytest.approx(4 * np.pi * 2.1, rel=0.02)


@pytest.mark.parametrize("plot", [plots.posteriors, plots.decision_regions, plots.decision_surface])
def test_labels_stay_text(plot):
    size = {plots.posteriors: 1, plots.decision_regions: 2, plots.decision_surface: 3}[plot]
    labels, features = ["_x", "$5 & $up", "größe"], ["$a^$", "b", "c"][:size]
    ax = plot(pmd.known(pd.DataFrame(np.eye(3)[:, :size] * 2 + [[0], [1], [-1]], labels, features), 1))
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(page := StringIO(), format="svg")
    assert all(f">{text}<" in page.getvalue() for text in ("_x", "$5 &amp; $up", "größe", "$a^$"))


def test_a_hundred_classes_look_different():
    assert len({style(k)[:2] for k in range(100)}) == 100


def test_refusals(fit):
    for call, message in [
        (lambda: plots.densities(fit), "as in `feature='x0'`"),
        (lambda: plots.decision_regions(fit, features=["x0", "pond"]), "'pond' is not among"),
        (lambda: plots.decision_regions(fit, features=["x0", "x0"]), "Choose 2"),
        (lambda: plots.decision_regions(pmd.known({"a": 0, "b": 1}, 1)), "needs 2 numeric"),
        (lambda: plots.decision_regions(fit, limits=(0, 1)), "for each axis"),
        (lambda: plots.decision_surface(fit, ax=plt.gca()), "three-dimensional"),
        (lambda: plots.risks(fish()), "not a DataFrame"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()
