"""A regression on kernel features, to and from its stored group. docs/saving.md lists the names."""

import numpy as np

from pmdecide._math.basis import Basis, Ramps
from pmdecide._math.label_regression import Regression
from pmdecide._models.design import Design
from pmdecide._models.gaussian.stored import density_from_stored, density_to_stored
from pmdecide._models.kernel.inputs import Inputs
from pmdecide._models.kernel.regression import KernelRegression
from pmdecide._models.stored import Group, Variable


def regression_to_stored(fit: KernelRegression) -> Group:
    basis = fit.basis
    regression = fit.regression
    settings = {
        "dispersion": regression.dispersion,
        "rounds": fit.n_rounds,
        "ramp_features": basis.ramps.features.tolist(),
    }
    variables = {
        "share": Variable(("class",), fit.shares),
        "relevance": Variable(("feature",), basis.relevance),
        "ramp_low": Variable(("ramp",), basis.ramps.low),
        "ramp_high": Variable(("ramp",), basis.ramps.high),
        "ramp_share": Variable(("ramp",), basis.ramps.shares),
        "centres": Variable(("centre", "feature"), basis.centres),
        "penalty": Variable(("family",), regression.penalties),
        "coefficient": Variable(("predictor", "function"), regression.coefficients),
        "root": Variable(("triangle",), regression.root[np.tril_indices(len(basis))]),
    }
    return Group(
        settings, variables, {"completion_density": density_to_stored(fit.inputs.density, "all_classes")}
    )


def regression_from_stored(group: Group, design: Design) -> KernelRegression:
    inputs = Inputs(design, density_from_stored(group.children["completion_density"], "all_classes"))
    ramps = Ramps(
        group.positions("ramp_features"),
        group.array("ramp_low", "ramp"),
        group.array("ramp_high", "ramp"),
        group.array("ramp_share", "ramp"),
    )
    basis = Basis(group.array("relevance", "feature"), ramps, group.array("centres", "centre", "feature"))
    root = np.zeros((len(basis), len(basis)))
    root[np.tril_indices(len(basis))] = group.array("root", "triangle")
    regression = Regression(
        group.array("coefficient", "predictor", "function"),
        root,
        basis.families,
        group.array("penalty", "family"),
        group.setting("dispersion", float),
    )
    return KernelRegression(
        inputs, basis, regression, group.array("share", "class"), group.setting("rounds", int)
    )
