from io import StringIO

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import COSTS
from matplotlib.collections import LineCollection, PathCollection

import pmdecide as pmd
from pmdecide import plots

CLASSES = ["pike", "bream", "carp"]
PLOTS = [plots.calibration, plots.policy_costs, plots.sensitivity, plots.capacity_curve]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def case():
    rng = np.random.default_rng(0)
    probabilities = pd.DataFrame(rng.dirichlet([0.5, 0.3, 0.7], 300), columns=CLASSES)
    return probabilities, pd.Series([rng.choice(CLASSES, p=row) for row in probabilities.to_numpy()])


def ticks(ax):
    return [tick.get_text() for tick in ax.get_yticklabels()]


@pytest.mark.parametrize("plot", PLOTS)
def test_plots_use_the_axes_given_and_keep_labels_as_text(case, plot):
    names = {"pike": "$5 & $6", "bream": "_x", "carp": "größe"}
    loss = {"$a$": {"$5 & $6": 1, "_x": 1, "größe": 1}, "_b": {"$5 & $6": 9, "_x": 0, "größe": 0}}
    decisions = pmd.decide(case[0].rename(columns=names), loss, capacity={"$a$": 9})
    ax, file = plt.figure().add_subplot(), StringIO()
    assert plot(decisions, *[case[1].map(names)] * (plot is plots.calibration), ax=ax) is ax
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file, format="svg")
    assert ("$5 &amp; $6" if plot is plots.calibration else "$a$") in file.getvalue()


def test_calibration_marks_each_tenth(case):
    probabilities, truth = case
    ax = plots.calibration(pmd.decide(probabilities, COSTS).evaluate(truth), classes=["carp"])
    (marks,) = [each for each in ax.collections if isinstance(each, PathCollection)]
    frame = pd.DataFrame({"p": probabilities["carp"], "true": truth == "carp"})
    assert np.allclose(marks.get_offsets(), frame.groupby(np.floor(frame["p"] * 10)).mean())


def test_policy_costs_shows_realised_means_and_both_intervals(case):
    decisions = pmd.decide(case[0], COSTS)
    ax = plots.policy_costs(decisions, case[1])
    shown = dict(zip(ticks(ax), ax.lines[-1].get_xdata(), strict=True))
    for action, costs in COSTS.items():
        assert shown[f"always {action}"] == pytest.approx(case[1].map(costs).mean())
    policies = decisions.evaluate(case[1]).policies.loc[ticks(ax)]
    bars = [
        np.array(each.get_segments())[..., 0] for each in ax.collections if isinstance(each, LineCollection)
    ]
    assert np.allclose(
        bars, [policies[["batch_low", "batch_high"]], policies[["expected_low", "expected_high"]]]
    )


def test_sensitivity_bars_are_the_loss_of_not_deciding_again(case):
    decisions = pmd.decide(case[0], COSTS)
    ax = plots.sensitivity(decisions.sensitivity(), most=12)
    risks = pmd.decide(case[0], COSTS | {"sell": COSTS["sell"] | {"bream": 14}}).risks
    kept = np.mean([risks.loc[row, action] for row, action in decisions.actions.items()])
    bar = ax.containers[1][ticks(ax).index("cost of sell if bream")]
    assert bar.get_width() == pytest.approx(kept - risks.min(axis=1).mean())


def test_capacity_curve_marks_the_present_limit(case):
    decisions = pmd.decide(case[0], COSTS, capacity={"ask": 7})
    curve, now = plots.capacity_curve(decisions).lines
    total = decisions.table["risk"].sum()
    assert np.allclose(now.get_xydata(), [[7, total]]) and np.interp(7, *curve.get_data()) == pytest.approx(
        total
    )


def test_plots_say_what_they_lack(case):
    decisions = pmd.decide(case[0], COSTS)
    with pytest.raises(ValueError, match="needs the true classes"):
        plots.calibration(decisions)
    with pytest.raises(ValueError, match="already made"):
        plots.policy_costs(decisions.evaluate(), case[1])
    with pytest.raises(ValueError, match="Name the action"):
        plots.capacity_curve(decisions)
    for plot in PLOTS:
        with pytest.raises(TypeError, match="takes decisions"):
            plot(case[0])


def test_classes_may_be_tuples(tmp_path):
    classes = pd.Index([("b", 2), ("a", 1)], tupleize_cols=False)
    decisions = pmd.decide(pd.DataFrame([[0.9, 0.1], [0.2, 0.8], [0.3, 0.7]], columns=classes))
    truth = pd.Series([("b", 2), ("a", 1), ("b", 2)])
    result = decisions.evaluate(truth)
    for table in (result.calibration, result.net_benefit):
        assert table.index.get_level_values("class").unique().tolist() == classes.tolist()
    acting_on_all = plots.decision_curves(result).lines[1].get_ydata()
    assert acting_on_all[0] == pytest.approx(1 / 3 - 2 / 3 / 99)
    assert decisions.report(tmp_path / "page.html", truth).exists()
