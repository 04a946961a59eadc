"""A mixture's posterior, to and from its stored groups. docs/saving.md lists the names."""

from pmdecide._math.partition import Partition
from pmdecide._math.reassignments import Reassignments
from pmdecide._models.gaussian.stored import (
    covariance_type_from_stored,
    moments_from_stored,
    moments_to_stored,
)
from pmdecide._models.mixture.posterior import MixturePosterior
from pmdecide._models.mixture.prior import ComponentPrior
from pmdecide._models.pattern_calibration import Deferred
from pmdecide._models.stored import Group, Json, Variable

_MATRICES = ("sweep", "component", "feature", "feature_bis")


def posterior_to_stored(posterior: MixturePosterior) -> Group:
    settings: dict[str, Json] = {
        "covariance_type": posterior.prior.covariance_type,
        "pooled_rows": float(posterior.prior.pooled_rows),
        "shrinkage": float(posterior.prior.shrinkage),
        "modes": len(posterior.modes),
    }
    children = {}
    for number, mode in enumerate(posterior.modes):
        group = moments_to_stored(mode.moments, "component")
        if posterior.moves is not None:
            group |= Group(children={"moves": _moves_to_stored(posterior.moves.get()[number])})
        children[f"mode_{number}"] = group
    return Group(settings, {"component_class": Variable(("component",), posterior.classes)}, children)


def posterior_from_stored(group: Group) -> MixturePosterior:
    prior = ComponentPrior(
        covariance_type_from_stored(group),
        group.setting("pooled_rows", float),
        group.setting("shrinkage", float),
    )
    classes = group.array("component_class", "component")
    parts = [group.children[f"mode_{number}"] for number in range(group.setting("modes", int))]
    modes = tuple(Partition(classes, moments_from_stored(part, "component")) for part in parts)
    if "moves" not in parts[0].children:
        return MixturePosterior(prior, modes, None)
    moves = tuple(_moves_from_stored(part.children["moves"]) for part in parts)
    return MixturePosterior(prior, modes, Deferred.done(moves))


def _moves_to_stored(moves: Reassignments) -> Group:
    variables = {
        "growth": Variable(_MATRICES[:2], moves.growth),
        "shift": Variable(_MATRICES[:3], moves.shift),
        "stretch": Variable(_MATRICES[: moves.stretch.ndim], moves.stretch).squeezed("component"),
    }
    return Group(variables=variables)


def _moves_from_stored(group: Group) -> Reassignments:
    is_correlated = "feature_bis" in group.variables["stretch"].dims
    return Reassignments(
        group.array("growth", *_MATRICES[:2]),
        group.array("shift", *_MATRICES[:3]),
        group.array("stretch", *(_MATRICES if is_correlated else _MATRICES[:3])),
    )
