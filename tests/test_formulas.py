"""Costs as formulas, against the same arithmetic on Series and on draws."""

import pickle
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import polars as pl
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from questions import chance_ill, page_text, patients, true_decisions
from scipy import stats

import pmdecide as pmd

ROWS = patients(60).assign(harm=lambda rows: np.linspace(2, 40, 60), fee=lambda rows: 1 + rows.index % 4)
HARM, FEE = pmd.column("harm"), pmd.column("fee")
KNOWN = pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1, prevalence={"well": 0.65, "ill": 0.35})


def loss_with(cost, fee=3):
    return {"treat": {"well": fee, "ill": 1}, "discharge": {"well": 0, "ill": cost}}


def costs_of(cost):
    return KNOWN.decide(ROWS, loss_with(cost)).risks["discharge"] / chance_ill(ROWS["x"])


leaves = st.sampled_from(["harm", "fee", "2", "0.5", "(-3)"])
expressions = st.recursive(
    leaves,
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner)
        | st.builds("({} / (1 + abs({})))".format, inner, inner)
        | st.builds("(-{})".format, inner)
        | st.builds("({} ** 2)".format, inner)
    ),
    max_leaves=6,
)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(expressions.filter(lambda text: "harm" in text))
def test_a_formula_and_its_printed_form_both_do_what_series_do(text):
    formula = eval(text, {"harm": HARM, "fee": FEE})
    expected = eval(text, dict(ROWS.items()))
    np.testing.assert_allclose(costs_of(formula), expected, rtol=1e-6, atol=1e-9)
    printed = repr(formula).translate(str.maketrans({"×": "*", "−": "-", "^": "**"}))
    np.testing.assert_allclose(eval(printed, dict(ROWS.items())), expected, rtol=1e-9, atol=1e-9)


def test_formulas_take_numpy_numbers_series_and_bounds_on_either_side():
    np.testing.assert_allclose(costs_of(np.float64(2) * HARM - np.int64(1)), 2 * ROWS["harm"] - 1)
    np.testing.assert_allclose(costs_of(ROWS["fee"].sort_index() * HARM), ROWS["fee"] * ROWS["harm"])
    np.testing.assert_allclose(costs_of(HARM.clip(FEE * 3, 30)), ROWS["harm"].clip(3 * ROWS["fee"], 30))


def test_formulas_print_as_formulas(tmp_path):
    loss = pmd.Loss(loss_with(25 + 0.6 * HARM, fee=pmd.column("<b>fee</b>") / 12))
    assert "25 + 0.6 × harm" in repr(loss) and "column('<b>fee</b>') / 12" in repr(loss)
    assert "<b>fee" not in loss._repr_html_()
    assert "−(25 + harm)" in repr(pmd.Loss.from_utilities(loss_with(25 + HARM)))
    decisions = KNOWN.decide(ROWS.rename(columns={"fee": "<b>fee</b>"}), loss)
    report = decisions.report(tmp_path / "page.html")
    assert "25 + 0.6 × harm" in page_text(report) and "<b>fee" not in report.read_text("utf-8")


def test_a_distribution_times_a_column_has_the_mean_and_the_spread_of_the_product():
    share = pm.Beta.dist(6, 4)
    decisions = KNOWN.decide(ROWS, loss_with(2 + share * HARM, fee=300))
    p, harm = chance_ill(ROWS["x"]), ROWS["harm"]
    table = decisions.table
    assert (table["action"] == "discharge").mean() > 0.8
    kept = table["action"] == "discharge"
    low, high = stats.beta(6, 4).ppf([0.055, 0.945])
    np.testing.assert_allclose(table["risk"][kept], (p * (2 + 0.6 * harm))[kept])
    np.testing.assert_allclose(table["risk_low"][kept], (p * (2 + low * harm))[kept], rtol=0.04)
    np.testing.assert_allclose(table["risk_high"][kept], (p * (2 + high * harm))[kept], rtol=0.04)
    expected = decisions.evaluate().policies.loc["always discharge"]
    assert expected["expected_high"] == pytest.approx((p * (2 + high * harm)).mean(), rel=0.02)


def test_realised_intervals_carry_an_uncertain_factor_on_a_column():
    rows = patients(40_000).assign(harm=lambda rows: np.exp(rows["x"] / 2))
    factor = xr.DataArray(np.linspace(1, 3, 2000), dims="draw")
    line = KNOWN.decide(rows, loss_with(HARM * factor)).evaluate("y").policies.loc["always discharge"]
    exposure = (rows["harm"] * (rows["y"] == "ill")).mean()
    np.testing.assert_allclose(line[["expected_low", "cost", "expected_high"]], exposure * np.array([1.11, 2, 2.89]), rtol=0.02)  # fmt: skip


def test_a_shared_distribution_moves_every_cell_together():
    unit = pm.Gamma.dist(mu=1, sigma=0.5)
    loss = {"treat": {"well": unit * FEE, "ill": 0}, "discharge": {"well": 0, "ill": HARM * unit}}
    assert (KNOWN.decide(ROWS, loss).table["agreement"] == 1).all()


def test_formulas_work_on_polars_dask_left_out_rows_and_other_models():
    loss = loss_with(2 * HARM, FEE)
    expected = KNOWN.decide(ROWS, loss).actions.tolist()
    assert KNOWN.decide(pl.from_pandas(ROWS), loss).actions.tolist() == expected
    assert KNOWN.decide(dd.from_pandas(ROWS, 3, sort=False), loss).actions.compute().tolist() == expected
    assert true_decisions(ROWS, loss, data=ROWS.sort_index()).actions.tolist() == expected
    fit = pmd.fit(ROWS, "y", pmd.Gaussian("shared"), draws=10)
    by_series = fit.decide_left_out(loss_with(2 * ROWS["harm"], ROWS["fee"]))
    assert fit.decide_left_out(loss).risks.equals(by_series.risks)


def test_a_loss_of_formulas_is_data_that_needs_no_pymc():
    loss = pmd.Loss(loss_with(pm.Beta.dist(6, 4) * HARM))
    script = "import pickle, sys; print(pickle.loads(sys.stdin.buffer.read())); assert 'pytensor' not in sys.modules"
    printed = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(loss), capture_output=True, check=True
    )
    assert "(0.6 ± 0.15) × harm" in printed.stdout.decode()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: HARM * "fee", r"Write `pmd.column\('fee'\)`"),
        (lambda: HARM + np.nan, "finite numbers"),
        (lambda: pmd.column(ROWS["harm"]), "name of one column"),
        (lambda: HARM / [1.0, 2.0], "added, subtracted or multiplied"),
        (lambda: (HARM * [1.0, 2.0]).clip(0), "added, subtracted or multiplied"),
        (lambda: costs_of(HARM / (FEE - 1)), r"harm / \(fee − 1\), is inf in row 64"),
        (lambda: costs_of(HARM * pmd.column("rate")), "names the column 'rate'"),
        (lambda: costs_of(HARM * pmd.column("y")), "Column 'y'"),
        (lambda: costs_of(HARM * np.ones(60)), "as many values as there are rows"),
        (lambda: true_decisions(ROWS, loss_with(HARM)), "`data=`"),
        (lambda: true_decisions(ROWS, loss_with(HARM), data=ROWS[:5]), "lacks rows"),
    ],
)
def test_bad_formulas_are_refused_by_name(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize(
    "text",
    [
        *(f"5 * (HARM {sign} 2)" for sign in ("==", "!=", "<", "<=", ">", ">=")),
        *("2 == HARM", "np.float64(2) < HARM", "ROWS['fee'] == HARM", "HARM == FEE", "5 if HARM else 1"),
        *("np.where(HARM, 5, 1)", "np.log(HARM)", "np.maximum(HARM, 0)", "max(HARM, 0)", "np.sum(HARM)"),
    ],
)
def test_comparisons_and_functions_are_refused_and_never_give_a_constant(text):
    with pytest.raises(TypeError, match=r"Use `.clip`.*as a column"):
        eval(text)


def test_an_infinite_bound_is_no_bound():
    np.testing.assert_allclose(costs_of((HARM - 9).clip(1, np.inf)), (ROWS["harm"] - 9).clip(1))
    np.testing.assert_allclose(costs_of(HARM.clip(-np.inf, 9)), ROWS["harm"].clip(upper=9))


def test_a_distribution_over_a_column_names_the_way_that_works():
    share = pm.Beta.dist(2, 6)
    with pytest.raises(TypeError, match="multiply by its inverse"):
        share / pmd.column("harm")
    np.testing.assert_allclose(costs_of(share * (1 / HARM)), 0.25 / ROWS["harm"])
    np.testing.assert_allclose(costs_of(np.array([1.0, 5.0]) / HARM), 3 / ROWS["harm"])
