"""The examples in the package's docstrings run, and print what they show."""

import doctest
import importlib
import pkgutil

import numpy as np
import pandas as pd
import pytest

import pmdecide as pmd

MODULES = [module.name for module in pkgutil.walk_packages(pmd.__path__, "pmdecide.")]


@pytest.mark.parametrize("name", MODULES)
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = doctest.testmod(
        importlib.import_module(name),
        extraglobs={"pmd": pmd, "np": np, "pd": pd},
        optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS,
    )
    assert not outcome.failed
