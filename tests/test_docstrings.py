"""The examples in the package's docstrings run, and print what they show."""

import doctest
import graphlib
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import grimp
import numpy as np
import pandas as pd
import pytest

import pmdecide as pmd

API = (Path(__file__).parents[1] / "docs" / "api.md").read_text("utf-8")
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


def public_names():
    """Every exported function and class, and the public members of the classes that users get back."""
    found = [getattr(module, name) for module in (pmd, pmd.plots, pmd.datasets) for name in module.__all__]
    found.append(pmd.sklearn.BayesClassifier)
    for name in MODULES:
        if name.startswith("pmdecide._public."):
            classes = inspect.getmembers(importlib.import_module(name), inspect.isclass)
            found += [cls for _, cls in classes if f"{cls.__module__}.{cls.__name__}" in API]
    for cls in list(filter(inspect.isclass, found)):
        members = [member for name, member in inspect.getmembers(cls, inspect.isroutine) if name[0] != "_"]
        found += [
            member for member in members if (getattr(member, "__module__", None) or "").startswith("pmdecide")
        ]
    return {
        thing.__qualname__: thing
        for thing in found
        if inspect.isclass(thing) or inspect.isfunction(thing) or inspect.ismethod(thing)
    }


@pytest.mark.parametrize("thing", public_names().values(), ids=public_names())
def test_public_docstrings_have_arguments_returns_and_an_example(thing):
    text = inspect.getdoc(thing)
    assert ">>> " in text
    if inspect.isroutine(thing):
        signature = inspect.signature(thing)
        for name in signature.parameters.keys() - {"self"}:
            assert re.search(rf"^    \**{name}:", text, re.MULTILINE), name
        assert "Returns:" in text or signature.return_annotation is None


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("pmdecide", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    imports["pmdecide._public.decisions"].remove("pmdecide._public.policy")  # each makes the other
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)
