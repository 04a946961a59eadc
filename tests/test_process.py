"""No call changes what belongs to the whole process, from any thread; and none needs a folder to write in."""

import base64
import os
import re
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pandas as pd
import pytest
from arviz_stats import summary
from helpers import COSTS, fish

import pmdecide as pmd
from pmdecide._messages import warn
from pmdecide._report import pictures
from pmdecide._report.audit import Audit
from pmdecide._report.subject import Subject

WAIT = 60  # seconds; only a test that fails waits so long


def run(program, **environment):
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


# In a process of its own: a limit set here by the test would keep any other thread from changing BLAS at all.
BLAS_PROGRAM = """
import threading
from concurrent.futures import ThreadPoolExecutor
import dask.dataframe as dd, numpy as np, pandas as pd
from threadpoolctl import threadpool_info, threadpool_limits
import pmdecide as pmd
from pmdecide._math.blocks import for_blocks

def counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

setter = threading.Thread(target=threadpool_limits, args=(3, "blas"))
setter.start()
setter.join()
assert counts() == {3}

first_began, second_began, first_ended = (threading.Event() for _ in range(3))
def first():
    for_blocks(lambda rows: (first_began.set(), second_began.wait(60)), 2, 1)
    first_ended.set()
def second():
    first_began.wait(60)
    assert counts() == {1}
    for_blocks(lambda rows: (second_began.set(), first_ended.wait(60)), 2, 1)
with ThreadPoolExecutor(2) as pool:
    for job in [pool.submit(first), pool.submit(second)]:
        job.result()
    assert counts() == {3}, "the thread that began first also ended first"

try:
    for_blocks(lambda rows: 1 / 0, 20, 1)
except ZeroDivisionError:
    assert counts() == {3}, "the work failed"

table = pd.DataFrame(np.random.default_rng(0).normal(size=(60_000, 40))).add_prefix("x").assign(y=np.arange(60_000) % 2)
pmd.fit(dd.from_pandas(table, 4), "y", pmd.Gaussian("diagonal"))
assert counts() == {3}, "Dask's threads"
"""


def test_blas_gets_its_threads_back():
    run(BLAS_PROGRAM)


READ_ONLY_PROGRAM = """
import sys
import numba.core.caching
numba.core.caching.CacheImpl._locator_classes = []  # as when it can write to none of its folders
import pmdecide as pmd
birds = pmd.datasets.penguins().dropna()
fit = pmd.fit(birds, "species", pmd.Gaussian("diagonal"), draws=20)
assert (fit.decide(birds).table["action"] == fit.predict(birds)).all()
assert not {"pytensor", "matplotlib", "arviz", "arviz_stats"} & set(sys.modules), "these want a home"
"""


def test_it_runs_with_no_cache_and_no_home(tmp_path):
    (tmp_path / "file").touch()
    nowhere = str(tmp_path / "file" / "home")  # not even root can make a folder inside a file
    run(READ_ONLY_PROGRAM, HOME=nowhere, XDG_CACHE_HOME=nowhere, XDG_CONFIG_HOME=nowhere)


@pytest.fixture(scope="module")
def decisions():
    train = fish(d=2).replace({"kind": {"carp": "鱼"}})
    fit = pmd.fit(train, "kind", pmd.Gaussian("shared"), draws=100, random_seed=1)
    return fit.decide(train, pd.DataFrame(COSTS).T.rename(columns={"carp": "鱼"}))


@pytest.fixture(scope="module")
def page(decisions, tmp_path_factory):
    return decisions.report(tmp_path_factory.mktemp("report") / "alone.html").read_text("utf-8")


def process_state():
    settings = {name: matplotlib.rcParams[name] for name in matplotlib.rcParams if name != "backend"}
    legacy_stream = np.random.get_state()[1].tolist()  # noqa: NPY002
    return list(warnings.filters), settings, np.geterr(), legacy_stream


def test_reports_from_threads_are_the_same_and_leave_the_users_style(decisions, page, tmp_path):
    with matplotlib.rc_context({"font.size": 23, "axes.facecolor": "black", "svg.fonttype": "path"}):
        before = process_state()
        with ThreadPoolExecutor(3) as pool:
            reports = list(pool.map(lambda j: decisions.report(tmp_path / f"{j}.html"), range(3)))
        assert process_state() == before
    assert all(report.read_text("utf-8") == page for report in reports)


def test_another_thread_is_left_alone_while_a_picture_is_drawn(decisions, page, tmp_path, monkeypatch):
    began, may_go_on = threading.Event(), threading.Event()
    draw = pictures.draw_own_policies

    def paused(*arguments):
        warn("The page says this itself.")
        began.set()
        may_go_on.wait(WAIT)
        return draw(*arguments)

    monkeypatch.setattr(pictures, "draw_own_policies", paused)
    with matplotlib.rc_context(), ThreadPoolExecutor(1) as pool:
        matplotlib.rcdefaults()
        before = process_state()
        job = pool.submit(decisions.report, tmp_path / "report.html")
        try:
            assert began.wait(WAIT)
            assert process_state() == before
            with pytest.raises(pmd.DataWarning, match="no label"):
                pmd.fit(fish().replace({"kind": {"bream": None}}), "kind", pmd.Gaussian())
            matplotlib.rcParams["lines.linewidth"] = 7
        finally:
            may_go_on.set()
        job.result()
        assert matplotlib.rcParams["lines.linewidth"] == 7


def test_pictures_keep_text_as_text_and_find_their_own_parts(decisions, tmp_path):
    with warnings.catch_warnings(record=True, action="always") as caught:
        page = decisions.report(tmp_path / "report.html").read_text("utf-8")
    assert not [warning for warning in caught if "Glyph" in str(warning.message)]
    images = [base64.b64decode(code).decode() for code in re.findall(r'base64,([^"]+)"', page)]
    assert any("鱼</text>" in image for image in images)
    for image in images:
        assert set(re.findall(r'(?:url\(|href=")#([^")]+)', image)) <= set(
            re.findall(r' id="([^"]+)"', image)
        )


def test_diagnostics_are_those_of_arviz_with_no_warning_turned_off(decisions, monkeypatch):
    audit = Audit(Subject(decisions._problem), np.arange(3))
    expected = pd.concat(
        summary(audit._draws[[name]], kind="diagnostics", round_to="none") for name in audit._draws
    )
    monkeypatch.setattr(warnings, "simplefilter", lambda *_: pytest.fail("The filters were changed."))
    found = audit.diagnostics
    monkeypatch.undo()
    pd.testing.assert_frame_equal(found, expected)
