"""A fit in plain words."""

import pandas as pd

from pmdecide._messages import counted, listed, numbers
from pmdecide._models.blanks import blank_lines
from pmdecide._models.convergence import NUTS_REMEDY, Sampler
from pmdecide._models.fitted import FittedModel
from pmdecide._models.proportions import LEVEL_COUNT

_SAMPLERS: dict[Sampler, str] = {
    "exact": "exact and independent",
    "gibbs": "by Gibbs sampling",
    "approximate": "from the nearest conjugate posterior",
    "laplace": "by Laplace's approximation",
    "nuts": "by NUTS",
}
_FEATURES_NAMED = 4


def prior_lines(fitted: FittedModel) -> list[str]:
    model = fitted.model
    lines = list(model.priors)
    level_priors = [levels.prior_counts for member in model.members for levels in member.levels]
    if level_priors:
        is_uniform = all(counts is None or (counts == LEVEL_COUNT).all() for counts in level_priors)
        counts = f"{LEVEL_COUNT:g}" if is_uniform else "centred on their shares in all classes together"
        lines.append(f"levels of each categorical feature ~ Dirichlet({counts})")
    if model.prevalence.prior_counts is not None:
        lines.append(f"prevalence ~ Dirichlet({numbers(model.prevalence.prior_counts)})")
    return lines


def sampling_line(fitted: FittedModel) -> str:
    sampling = fitted.sampling
    how = " or ".join(_SAMPLERS[sampler] for sampler in fitted.model.samplers)
    return f"{counted(sampling.chains, 'chain')} of {sampling.draws:,}, {how}; seed {sampling.seed}"


def member_table(fitted: FittedModel) -> pd.DataFrame:
    model = fitted.model
    columns = {"weight": model.member_weights, "assumes": [member.assumptions for member in model.members]}
    return pd.DataFrame(columns).rename_axis("member")


def _class_table(fitted: FittedModel) -> pd.DataFrame:
    table = pd.DataFrame({"prevalence": fitted.model.prevalence.mean}, fitted.classes.rename("class"))
    if fitted.summary is not None:
        table.insert(0, "rows", [f"{round(count, 2):,.10g}" for count in fitted.summary.class_counts])
    return table


def _feature_lines(fitted: FittedModel) -> list[str]:
    schema = fitted.schema
    kinds = {"numeric": schema.numeric, "categorical": schema.columns[len(schema.numeric) :]}
    return [
        f"{len(names):,} {kind}: {listed(names, _FEATURES_NAMED)}" for kind, names in kinds.items() if names
    ]


def sections(fitted: FittedModel) -> list[tuple[str, list[str] | pd.DataFrame]]:
    """What a person wants to know, under headings."""
    model = fitted.model
    bodies: dict[str, list[str] | pd.DataFrame] = {
        "Classes": _class_table(fitted),
        "Features": _feature_lines(fitted),
        "Blanks": blank_lines(fitted),
    }
    if len(model.members) > 1:
        bodies["Members"] = member_table(fitted)
    else:
        bodies["Assumes"] = [model.assumptions]
    bodies["Components"] = model.component_lines
    if not fitted.known:
        bodies["Priors"] = prior_lines(fitted)
        bodies["Draws"] = [sampling_line(fitted)]
    if model.unconverged:
        bodies["Not converged"] = [f"{'; '.join(model.unconverged)}. {NUTS_REMEDY}"]
    bodies["Notes"] = list(fitted.notes)
    return [(heading, body) for heading, body in bodies.items() if len(body)]
