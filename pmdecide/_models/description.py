"""A fit in plain words."""

import numpy as np
import pandas as pd

from pmdecide._math.arrays import Floats
from pmdecide._math.conjugate import Conjugate, NormalWishart
from pmdecide._math.transforms import NormalScores
from pmdecide._messages import counted, listed
from pmdecide._models.fitted import FittedModel
from pmdecide._models.member import Member
from pmdecide._models.priors import LEVEL_COUNT, PooledPrior
from pmdecide._models.sampled import REMEDY, SampledPosterior

_STRUCTURES = {
    "spherical": "one variance for all features and classes",
    "shared": "one covariance shared by all classes",
    "diagonal": "independent features, with variances per class",
    "full": "a covariance per class",
}
_METHODS = {
    "exact": "exact and independent",
    "gibbs": "by Gibbs sampling",
    "approximate": "from the nearest conjugate posterior",
    "nuts": "by NUTS",
}


def assumptions(member: Member) -> str:
    recipe, design = member.recipe, member.design
    text, parts = list(design.schema.categorical), []
    if design.size:
        shape = "Gaussian" if member.posterior.typical().tails is None else "Heavy-tailed (Student-t)"
        parts.append(f"{shape} classes with {_STRUCTURES[recipe.structure]}")
        if recipe.structure == "full" and recipe.borrow:
            parts.append(f"other classes' rows count {recipe.borrow:.0%} toward it")
        if recipe.correlated and isinstance(recipe.prior, PooledPrior) and recipe.prior.shrink > 1:
            parts.append(f"correlations shrunk by {recipe.prior.shrink:g} rows' worth")
    if isinstance(design.transform, NormalScores):
        parts.append("features as normal scores of their ranks")
    elif design.transform is not None:
        for kind, columns in (("log", design.transform.logged), ("power", design.transform.powered)):
            which = "features" if len(columns) > 3 else listed(design.names[j] for j in columns)
            parts += [f"{kind}-transformed {which}"] * bool(len(columns))
    if len(design.indicators):
        parts.append(f"{listed(text[j] for j in np.unique(design.indicators[:, 0]))} as 0/1 features")
    if len(design.factors):
        parts.append(f"{listed(text[j] for j in design.factors)} categorical and independent given the class")
    if recipe.temper != 1:
        parts.append(f"evidence weighted by {recipe.temper:.2f} for calibration")
    return "; ".join(parts) or "Prevalence alone"


def numbers(values: Floats) -> str:
    """One number if all agree, a few in full, or else their range."""
    flat = np.ravel(values)
    if (flat == flat[0]).all():
        return f"{flat[0]:.4g}"
    if np.ndim(values) == 2 and (values == values[0]).all():
        flat = values[0]
    return (
        f"[{', '.join(f'{v:.4g}' for v in flat)}]"
        if len(flat) <= 6
        else f"{flat.min():.3g} to {flat.max():.3g}"
    )


def conjugate_lines(prior: Conjugate) -> list[str]:
    """The prior on the spread, and that on the mean."""
    if isinstance(prior, NormalWishart):
        scale = numbers(np.diagonal(prior.scale, axis1=1, axis2=2))
        spread = f"covariance ~ InvWishart(dof={numbers(prior.dof)}, scale with diagonal {scale})"
    else:
        spread = f"variance ~ InvWishart(dof={numbers(prior.dof)}, scale={numbers(prior.scale)})"
    return [spread, f"mean ~ Normal({numbers(prior.mean)}, covariance / {numbers(prior.strength)})"]


def priors(fitted: FittedModel) -> list[str]:
    """The leading member's priors, a line each."""
    member, lines = fitted.lead, list[str]()
    if isinstance(member.posterior, SampledPosterior):
        lines += member.posterior.priors
    elif member.statistics is not None and member.design.size:
        lines += conjugate_lines(member.statistics.prior(member.recipe))
    if member.levels:
        lines.append(f"levels of each categorical feature ~ Dirichlet({LEVEL_COUNT:g})")
    if fitted.prevalence.prior_counts is not None:
        lines.append(f"prevalence ~ Dirichlet({numbers(fitted.prevalence.prior_counts)})")
    return lines


def class_table(fitted: FittedModel) -> pd.DataFrame:
    rows = (
        {} if fitted.census is None else {"rows": [f"{count:,.10g}" for count in fitted.census.class_counts]}
    )
    return pd.DataFrame({**rows, "prevalence": fitted.prevalence.mean}, fitted.classes.rename("class"))


def member_table(fitted: FittedModel) -> pd.DataFrame:
    columns = {"weight": fitted.weights, "assumes": [assumptions(member) for member in fitted.members]}
    return pd.DataFrame(columns).rename_axis("member")


def sections(fitted: FittedModel) -> list[tuple[str, list[str] | pd.DataFrame]]:
    """What a person wants to know, under headings."""
    schema, sampling, several = fitted.schema, fitted.sampling, len(fitted.members) > 1
    kinds = (("numeric", schema.numeric), ("categorical", tuple(schema.categorical)))
    found: list[tuple[str, list[str] | pd.DataFrame]] = [
        ("Classes", class_table(fitted)),
        ("Features", [f"{len(names):,} {kind}: {listed(names, 4)}" for kind, names in kinds if names]),
        ("Members", member_table(fitted)) if several else ("Assumes", [assumptions(fitted.lead)]),
    ]
    if fitted.lead.posterior.method != "known":
        how = " or ".join(dict.fromkeys(_METHODS[member.posterior.method] for member in fitted.members))
        draws = f"{counted(sampling.chains, 'chain')} of {sampling.draws:,}, {how}; seed {sampling.seed}"
        found += [("Priors of member 0" if several else "Priors", priors(fitted)), ("Draws", [draws])]
    if isinstance(posterior := fitted.lead.posterior, SampledPosterior) and posterior.troubles:
        found.append(("Not converged", [f"{'; '.join(posterior.troubles)}. {REMEDY}"]))
    return [(heading, body) for heading, body in [*found, ("Notes", list(fitted.notes))] if len(body)]
