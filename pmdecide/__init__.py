"""Decisions with honest uncertainty, from a labelled table and a table of costs."""

from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from pmdecide import datasets
from pmdecide._decisions.formula import column
from pmdecide._decisions.loss import Loss
from pmdecide._messages import DataWarning
from pmdecide._models.conjugate_prior import ConjugatePrior
from pmdecide._models.kinds import Auto, Gaussian, Mixture, StudentT
from pmdecide._public.check import Check
from pmdecide._public.comparison import compare
from pmdecide._public.decide import decide
from pmdecide._public.decisions import Decisions
from pmdecide._public.fit import Fit, fit
from pmdecide._public.known import Known, known
from pmdecide._public.own_model import class_conditional, class_probabilities, coords, from_pymc, risk
from pmdecide._public.policy import Policy, load
from pmdecide._public.predictive import select_feature

__version__ = version("pmdecide")
__all__ = [
    "Auto",
    "Check",
    "ConjugatePrior",
    "DataWarning",
    "Decisions",
    "Fit",
    "Gaussian",
    "Known",
    "Loss",
    "Mixture",
    "Policy",
    "StudentT",
    "class_conditional",
    "class_probabilities",
    "column",
    "compare",
    "coords",
    "datasets",
    "decide",
    "fit",
    "from_pymc",
    "known",
    "load",
    "risk",
    "select_feature",
]


def __getattr__(name: str) -> ModuleType:
    """`plots` and `sklearn` load slow libraries, so they wait until they are asked for."""
    if name in ("plots", "sklearn"):
        return import_module(f"pmdecide.{name}")
    raise AttributeError(f"module 'pmdecide' has no attribute {name!r}")
