import base64
import pickle
import re
import runpy
import shutil
from html import unescape
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import COSTS, averaged, fish, with_gaps

import pmdecide as pmd
from pmdecide._decisions.table import decision_table
from pmdecide._report.assumptions import Assumptions
from pmdecide._report.audit import Audit
from pmdecide._report.formats import amount, beside, chance
from pmdecide._report.subject import Subject

SHARES = {"pike": 0.5, "bream": 0.2, "carp": 0.3}
NAMES = {"pike": "<b>x</b>", "bream": "$5 & up $", "carp": "größe 鱼"}
ACTIONS = {"keep": "_keep", "sell": "</script><img src=x>", "ask": "ask", "release": "$x$"}
BROWSER_FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"]  # fmt: skip


def fitted(data, target="kind"):
    return pmd.fit(data, target, pmd.Gaussian("full"), draws=100, random_seed=1, progressbar=False)


def words(report, section="main"):
    """The text of a section, as a reader sees it."""
    pattern = r"<main>(.*)</main>" if section == "main" else rf'<section id="{section}">(.*?)</section>'
    inner = re.search(pattern, report.read_text("utf-8"), re.S)[1]
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", re.sub(r"</?(b|a|span)\b[^>]*>", "", inner))).split())


def pictures(report):
    return [
        base64.b64decode(code).decode() for code in re.findall(r'base64,([^"]+)"', report.read_text("utf-8"))
    ]


def listed(report):
    return re.findall(
        r'<tr><td class="text"[^>]*>([^<]*)</td><td class="text action">', report.read_text("utf-8")
    )


@pytest.fixture(scope="module")
def fit():
    return fitted(fish())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """Decisions with everything that a report can show, and labels that look like markup."""
    data = fish().replace(NAMES)
    new = with_gaps(data, 0.1)
    new.iloc[0, 0] = 900.0
    loss = {ACTIONS[a]: {NAMES[k]: cost for k, cost in costs.items()} for a, costs in COSTS.items()}
    shares = {NAMES[k]: share for k, share in SHARES.items()}
    decisions = fitted(data).decide(new, loss, prevalence=shares, capacity={"ask": 2})
    return decisions, decisions.report(
        tmp_path_factory.mktemp("odd") / "odd.html", "kind", title="<i>R&D</i>"
    )


def test_sections_come_in_order_with_the_decisions_own_numbers(odd):
    decisions, report = odd
    sections = re.findall(r'<section id="(\w+)"', report.read_text("utf-8"))
    assert sections == ["summary", "cost", "rows", "assumptions", "closer", "appendix"]
    summary, truth = words(report, "summary"), fish()["kind"]
    for action, count in decisions.actions.value_counts().items():
        assert re.search(f"{re.escape(action)}”? for {count}", summary)
    plain = decisions.actions.map({odd: action for action, odd in ACTIONS.items()})
    costs = pd.Series([COSTS[a][k] for a, k in zip(plain, truth, strict=True)], truth.index)
    assert f"{(costs.groupby(truth).mean() * pd.Series(SHARES)).sum():.2f} per case" in summary
    assert "far from every class: check 'x0' (r0)" in summary
    assert listed(report) == list(decisions.table["margin"].abs().sort_values(kind="stable").index)
    assert "stated population" in words(report, "cost") and "Promised against realised" in words(
        report, "cost"
    )
    assert "more capacity" in words(report, "closer") and "more tests" in words(report, "closer")
    assert all(
        word in words(report, "appendix") for word in ("r_hat", "InvWishart", "seed 1", pmd.__version__)
    )


def test_labels_stay_text_in_the_pictures(odd):
    images = pictures(odd[1])
    assert len(images) == 5 and not plt.get_fignums()
    assert all(f">{name}<" in unescape(images[1]) for name in NAMES.values())


def test_the_result_is_a_path(odd):
    report = odd[1]
    assert report == Path(report) == pickle.loads(pickle.dumps(report))
    assert not hasattr(report.parent, "_repr_html_") and list(report.parent.iterdir()) == [report]


KINDS = {
    "no rows": (lambda fit: fit.decide(fish()[:0], COSTS, capacity={"ask": 1}), "There are no cases"),
    "one row": (lambda fit: fit.decide(fish()[:1], COSTS, prevalence=SHARES), "too few, or lack a class"),
    "one action": (lambda fit: pmd.decide(fit.predict_proba(fish()), {"ask": COSTS["ask"]}), "ask for all 73 cases"),
    "one feature": (lambda fit: fitted(fish(d=1)).decide(fish(d=1), prevalence="estimate"), "As estimated from these rows"),
    "text only": (lambda fit: fitted(fish().assign(x0=lambda f: (f.x0 > 10).map(str))[["x0", "kind"]]).decide(pd.DataFrame({"x0": ["True", None]})), "no picture of the decision regions"),
    "a class of one": (lambda fit: fitted(fish(d=2, sizes={"pike": 20, "carp": 1})).decide(fish(d=2)[:0]), "so few past cases that it would show them"),
    "plug-in": (lambda fit: fit.plug_in().decide(fish(), prevalence=SHARES), "parameters are taken as exact"),
    "prevalence alone": (lambda fit: pmd.known(prevalence=SHARES).decide(fish(), COSTS), "Prevalence alone"),
    "draws": (lambda fit: pmd.decide(fit.probability_draws(fish()), COSTS), "as 400 draws for each case"),
    "stuck draws": (lambda fit: pmd.decide(fit.probability_draws(fish()).isel(draw=[0] * 50 + [1] * 50), COSTS), "No. Have it reviewed"),
    "costs by row": (lambda fit: fit.decide(fish(), COSTS | {"keep": {"pike": "x0", "bream": [0, 1, 2], "carp": 2}}), "x0 1 ± 0.82"),
}  # fmt: skip


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_decisions_has_a_report(fit, path, kind):
    make, expected = KINDS[kind]
    text = words(make(fit).report(path))
    assert expected in text and not re.search(r"\b(nan|inf)\b", text)


def test_an_average_says_what_comes_from_one_member_and_what_from_all(fit, path):
    shared = pmd.fit(fish(), "kind", pmd.Gaussian("shared"), draws=100, random_seed=1)
    average = averaged(fit, [fit._fitted.model, shared._fitted.model], [0.6, 0.4])
    report = average.decide(with_gaps(fish(), 0.1), COSTS).report(path)
    assert "It averages 2 members" in words(report, "assumptions")
    assert "rings come from just one of the 2 members" in words(report, "closer")
    assert "more tests" in words(report, "closer")
    assert "the average of all 2 members" in words(report, "appendix")
    assert "member" not in words(fit.decide(fish(), COSTS).report(path))


def test_a_loaded_fit_reports_as_before(fit, path):
    fit.save(path.with_suffix(".nc"))
    before, after = (
        words(each.decide(fish(), COSTS).report(path)) for each in (fit, pmd.load(path.with_suffix(".nc")))
    )
    assert after == before and "too few past cases" in before


def test_a_fit_without_rows_is_unchecked_and_not_miscalibrated(path):
    data = fish(sizes={"pike": 30, "carp": 20})
    bare = pmd.Fit(fitted(data)._fitted.without_rows())
    assert list(bare.check().table.query("not ok").index) == ["training rows"]
    report = bare.decide(data[:5]).report(path)
    assert "has not been checked here" in words(report, "summary") and "did not match" not in words(report)
    assert "Training rows Not checked" in words(report, "appendix")


def test_a_known_prevalence_is_given_and_not_trained(path):
    decisions = pmd.known({"pike": 0, "carp": 2}, 1.0, {"pike": 0.7, "carp": 0.3}).decide([[0.5], [1.0]])
    for text in (repr(decisions), repr(decisions.explain(0)), words(decisions.report(path), "assumptions")):
        assert "as given" in text.lower() and "in training" not in text.lower()


@pytest.mark.parametrize("by_row", [False, True])
def test_an_action_that_is_never_best_makes_no_call_close(path, by_row):
    sick = pd.Series([0.01, 0.6, 0.21, 0.1, 0.9], list("abcde"))
    harm = pd.Series(4.0, sick.index) if by_row else 4.0
    loss = {
        "wait": {"well": 0, "sick": harm},
        "dither": {"well": 0.001, "sick": harm + 0.002},
        "treat": {"well": 1, "sick": 0},
    }
    report = pmd.decide(sick, loss, classes=("well", "sick")).report(path)
    assert listed(report) == list((5 * sick - 1).abs().sort_values().index)


def test_diagnostics_keep_their_labels_whatever_the_order_of_the_variables(fit):
    rng, sizes = np.random.default_rng(0), {"chain": 2, "draw": 100, "class": 2, "feature": 3}
    draws = xr.Dataset(
        {
            "sd": (("chain", "draw", "feature"), rng.normal(size=(2, 100, 3))),
            "mean": (tuple(sizes), rng.normal(size=tuple(sizes.values()))),
        },
        {"class": ["pike", "carp"], "feature": ["u", "v", "w"]},
    )
    draws["mean"].loc[{"chain": 0, "class": "pike", "feature": "v"}] += 5
    audit = Audit(Subject(fit.decide(fish()[:1])._problem), np.arange(1))
    audit._draws = draws
    assert list(audit.diagnostics.query("r_hat > 1.2").index) == ["mean[pike, v]"]


def test_a_truth_that_lacks_a_class_is_scored_as_it_is(fit, path):
    new = fish().query("kind != 'bream'")
    decisions = pmd.decide(
        fit.predict_proba(new), COSTS, prevalence=SHARES, trained_prevalence=fit.prevalence
    )
    cost = np.mean([COSTS[a][k] for a, k in zip(decisions.actions, new["kind"], strict=True)])
    report = decisions.report(path, new["kind"])
    assert f"{cost:.2f} per case" in words(report, "summary") and "lack a class" in words(report, "cost")
    assert "Agreement" not in words(report, "rows")


def test_a_broken_promise_is_on_the_first_screen(path):
    probabilities = pd.DataFrame({"ill": [0.01, 0.99] * 50, "well": [0.99, 0.01] * 50})
    summary = words(
        pmd.decide(probabilities).report(path, ["ill", "well", *["well", "ill"] * 4] * 10), "summary"
    )
    assert "Only with care" in summary and "clearly more than promised" in summary


def test_a_gap_too_small_to_matter_raises_no_doubt(path):
    probabilities = pd.DataFrame({"ill": [0.2, 0.8] * 20_000, "well": [0.8, 0.2] * 20_000})
    truth = (["ill", "well"] * 21 + ["well", "ill"] * 79) * 200
    summary = words(pmd.decide(probabilities).report(path, truth), "summary")
    assert "0.20, and the outcomes gave 0.21: close to the promise" in summary and "with care" not in summary


def test_decisions_that_a_constant_action_beats_are_not_to_be_trusted(path):
    probabilities = pd.DataFrame({"ill": [0.01, 0.99] * 50, "well": [0.99, 0.01] * 50})
    summary = words(pmd.decide(probabilities).report(path, ["ill"] * 100), "summary")
    assert summary.startswith("Do not act on this yet") and "Every mistake costs 1" in summary
    assert "No. Have it reviewed" in summary and "“always ill”, did clearly better" in summary


def test_no_training_value_gets_in(path):
    data = fish().assign(pond=lambda frame: np.where(frame["x1"] > 10, "Lake Secret", "Lake Hidden"))
    data.loc["r5", "x0"] = 987654.0
    with pytest.warns(pmd.DataWarning, match="987654"):
        fit = fitted(data)
    assert "987654" in str(fit.check().findings)
    report = fit.decide_left_out(COSTS).report(path)
    text = words(report)
    assert "987654" not in text and "'r5'" not in text and "Outliers in the training rows" in text
    assert "Lake" not in text and "mean[bream, x0]" in text and "p_pond[bream, 0]" in text
    assert "True class" not in text and "Promised against realised" in text


def test_a_million_rows_stay_small_and_say_what_is_left_out(path):
    p = np.random.default_rng(0).beta(0.3, 0.6, 10**6)
    loss = {"treat": {"well": 4, "ill": 1}, "wait": {"well": 0, "ill": 20}}
    decisions = pmd.decide(pd.DataFrame({"well": 1 - p, "ill": p}), loss)
    report = decisions.report(path)
    assert report.stat().st_size < 5e6 and "_table" not in vars(decisions)
    assert "998,000 are left out" in words(report, "rows") and "random sample" in words(report, "closer")
    assert list(map(int, listed(report))) == np.argsort(np.abs(p - 4 / 23))[:2000].tolist()
    assert "ill is above 17.4%" in words(report, "assumptions")


def test_a_hundred_classes(path):
    probabilities = pd.DataFrame(np.random.default_rng(0).dirichlet(np.full(100, 0.05), 250))
    text = words(pmd.decide(probabilities).report(path))
    assert "other actions for the remaining" in text and "10,000 costs would take too long" in text


def test_some_rows_of_the_table_are_those_of_the_whole(odd):
    rows = np.array([40, 0, 7, 72])
    pd.testing.assert_frame_equal(decision_table(odd[0]._problem, rows), odd[0].table.iloc[rows], atol=1e-4)


def test_thresholds_of_several_classes_hold_however_the_rest_is_shared(fit):
    assumptions = Assumptions(Subject(fit.decide(fish()[:0], COSTS)._problem))
    for label, action, level in assumptions.sure_thresholds:
        rest, others = np.linspace(0, 1, 11), [k for k in SHARES if k != label]
        for p, always in ((level + 1e-6, True), (level - 1e-6, False)):
            table = pd.DataFrame({label: p, others[0]: (1 - p) * rest, others[1]: (1 - p) * (1 - rest)})
            assert (pmd.decide(table, COSTS).actions == action).all() == always


def test_an_interrupted_write_leaves_the_old_file(path, monkeypatch):
    def interrupted(self, text, *arguments, **options):
        self.write_bytes(text[:100].encode())
        raise KeyboardInterrupt

    path.write_text("old")
    monkeypatch.setattr(Path, "write_text", interrupted)
    decisions = pmd.known(prevalence=SHARES).decide(fish()[:0])
    with pytest.raises(KeyboardInterrupt):
        decisions.report(path)
    assert path.read_text() == "old" and list(path.parent.iterdir()) == [path]
    with pytest.raises(FileNotFoundError, match="no folder"):
        decisions.report(path.parent / "absent" / "report.html")
    with pytest.raises(IsADirectoryError, match="Name a file"):
        decisions.report(path.parent)


def test_numbers_read_well():
    values = [0, 0.0123, -0.438, 1.3, 25.04, 1234567.8, np.inf]
    assert list(map(amount, values)) == ["0", "0.012", "−0.44", "1.30", "25.0", "1,234,568", "∞"]
    assert [beside(value, 3.0) for value in (3e-6, -1e-9, -0.5, 1234)] == [
        "0.00",
        "0.00",
        "−0.50",
        "1,234.00",
    ]
    assert list(map(chance, [0, 0.0588, 0.5, 0.9996, 1])) == ["<0.1%", "5.9%", "50%", ">99.9%", ">99.9%"]


def test_the_example_ends_by_writing_its_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "triage.py"), run_name="__main__")
    assert "minimum error" in capsys.readouterr().out
    assert "Of 200 cases" in words(tmp_path / "triage.html", "summary")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("The browser tests need `chromium` on PATH.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS)


def column(page, position):
    return page.locator(f"#cases tbody td:nth-child({position})").all_text_contents()


def test_in_a_browser_it_loads_nothing_shows_labels_as_text_and_sorts(browser, odd):
    decisions, report = odd
    page, requests, errors = browser.new_page(viewport={"width": 390, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(report.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()] and not errors
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 5
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.inner_text("h1") == "<i>R&D</i>" and set(column(page, 2)) == set(decisions.actions)
    heading = page.get_by_role("button", name="<b>x</b>")
    ascending = list(decisions.probabilities["<b>x</b>"].sort_values().index)
    heading.click()
    assert column(page, 1) == ascending
    heading.click()
    assert column(page, 1) == ascending[::-1]
    page.get_by_role("button", name="Case").click()
    assert column(page, 1) == [f"r{i}" for i in range(73)]


def test_in_a_notebook_it_shares_no_styles(browser, odd, path):
    host = f'<meta charset="utf-8"><style>h1 {{ display: none }}</style><p id="own">own</p>{odd[1]._repr_html_()}'
    path.write_text(host, "utf-8")
    page = browser.new_page()
    page.goto(path.as_uri())
    frame = page.frame_locator("iframe")
    frame.get_by_role("link", name="Case by case").click()
    frame.get_by_role("button", name="Case").click()
    assert frame.locator("h1").is_visible() and column(frame, 1)[:2] == ["r0", "r1"]
    assert page.evaluate("getComputedStyle(document.body).maxWidth") == "none"
