"""A mixture's components, assumptions and priors in plain words."""

import numpy as np
import pandas as pd

from pmdecide._data.coordinates import coordinate
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.calibration import Calibration
from pmdecide._math.components import class_slices, component_numbers
from pmdecide._messages import counted, quoted
from pmdecide._models.design import Design
from pmdecide._models.gaussian.priors import is_correlated, is_shared
from pmdecide._models.gaussian.wording import design_words
from pmdecide._models.mixture.posterior import MixturePosterior
from pmdecide._models.mixture.prior import ComponentPrior

_COVARIANCE_TYPES = {
    "spherical": "one variance for all features and components",
    "shared": "one covariance shared by all components",
    "diagonal": "independent features, with variances per component",
    "full": "a covariance per component",
}
_MOST_NAMED_CLASSES = 6
_MOST_NAMED_COMPONENTS = 4  # of a class
_MOST_LINES = 15
_TELLING_FEATURES = 2


def component_names(classes: pd.Index, component_classes: Ints) -> np.ndarray:
    """The labels of the dimension "component", such as "ill:0" and "ill:1"."""
    labels = coordinate(classes)[component_classes]
    numbers = component_numbers(component_classes)
    return coordinate(f"{label}:{number}" for label, number in zip(labels, numbers, strict=True))


def assumptions(
    posterior: MixturePosterior, design: Design, classes: pd.Index, calibration: Calibration
) -> str:
    sizes = _sizes(posterior.modes[0].n_components, classes)
    parts = [f"Mixtures of Gaussians ({sizes}) with {_COVARIANCE_TYPES[posterior.prior.covariance_type]}"]
    if len(posterior.modes) > 1:
        parts.append(f"averaged over {len(posterior.modes)} ways to part the rows")
    return "; ".join(parts + design_words(design, calibration.inverse_temperature))


def _sizes(n_components: Ints, classes: pd.Index) -> str:
    least = n_components.min()
    most = n_components.max()
    if least == most:
        return f"{counted(int(most), 'component')} in each class"
    if len(classes) > _MOST_NAMED_CLASSES:
        return f"{least} to {most} components in each class"
    first, *others = zip(n_components.tolist(), map(quoted, classes), strict=True)
    return ", ".join(
        [f"{counted(first[0], 'component')} in {first[1]}", *(f"{n} in {name}" for n, name in others)]
    )


def component_lines(posterior: MixturePosterior, design: Design, classes: pd.Index) -> list[str]:
    """Each one's share of its class, and its centre in the features that best tell it from the others."""
    parameters, (weights,) = posterior.typical
    d = len(design.numeric)
    mean = parameters.mean[0]
    variance = np.broadcast_to(parameters.sd[0] ** 2, mean.shape)
    centres = design.in_data_units(mean.T).T
    lines = []
    for label, own in zip(classes, class_slices(posterior.classes), strict=True):
        shares = weights[own]
        if len(shares) == 1:
            continue
        standardised = (mean[own] / np.sqrt(shares @ variance[own]))[:, :d]
        for number, share in enumerate(shares[:_MOST_NAMED_COMPONENTS]):
            telling = _telling_features(standardised, number)
            near = [f"{quoted(design.names[j])} near {_rounded(centres[own][:, j], number)}" for j in telling]
            lines.append(", ".join([f"{quoted(label)}, component {number}: {share:.0%} of the class", *near]))
        rest = shares[_MOST_NAMED_COMPONENTS:]
        if len(rest):
            lines.append(
                f"{quoted(label)}, {counted(len(rest), 'smaller component')}: {rest.sum():.0%} of the class"
            )
    if len(lines) > _MOST_LINES:
        return [*lines[: _MOST_LINES - 1], "and more in the other classes"]
    return lines


def _telling_features(centres: Floats, number: int) -> Ints:
    """Those in which one of a class's `centres` `(G, d)` differs most from the nearest other, in their order."""
    gaps = np.delete(centres - centres[number], number, axis=0) ** 2
    to_nearest = gaps[gaps.sum(axis=1).argmin()]
    return np.sort(np.argsort(-to_nearest, kind="stable")[:_TELLING_FEATURES])


def _rounded(centres: Floats, number: int) -> str:
    """One of the `centres`, to two digits of their range."""
    decimals = 1 - int(np.floor(np.log10(np.ptp(centres) or 1.0)))
    return f"{round(centres[number], decimals) + 0.0:,.{max(decimals, 0)}f}"


def prior_lines(prior: ComponentPrior) -> list[str]:
    pulls = []
    if not is_shared(prior.covariance_type):
        pulls.append(f"{prior.pooled_rows:g} rows' worth of that within all components")
    target = "independent features" if is_correlated(prior.covariance_type) else "the features' usual spread"
    pulls.append(f"{prior.shrinkage:g} rows' worth of {target}")
    spread = "covariance" if is_correlated(prior.covariance_type) else "variance"
    return [
        f"{spread} of a component ~ InvWishart({', and '.join(pulls)})",
        "mean of a component ~ Normal(its class's mean, a hundred times its covariance or more)",
        "weights of a class's components ~ Dirichlet(1)",
    ]
