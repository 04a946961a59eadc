"""A copy of a fit's draws for ArviZ, where no sampler made them. Loading does not use it."""

from pmdecide._models.base import Draws
from pmdecide._models.stored import Group

_MOST_NUMBERS = 375_000  # 3 MB; a convenience should not outweigh the fit
_MOST_DRAWN_NUMBERS = (
    60_000_000  # means are drawn with their covariances, which take far more time and memory
)
_FIRST = ("prevalence", "weight", "nu", "mean", "sd")  # and then the shares of levels


def arviz_copy(draws: Draws) -> Group:
    """A root with the child "posterior": the prevalence, and as many further variables as there is room for."""
    n_draws = draws.sampling.size
    variables = draws.variables()
    wanted = [name for name in _FIRST if name in variables] + [
        name for name in variables if name.startswith("p_")
    ]
    if n_draws * draws.n_parameters > _MOST_DRAWN_NUMBERS:
        wanted = [name for name in wanted if not variables[name].needs_parameters]
    kept: list[str] = []
    n_numbers = 0
    for name in wanted:
        n_numbers += n_draws * variables[name].size
        if kept and n_numbers > _MOST_NUMBERS:
            break
        kept.append(name)
    return Group(children={"posterior": Group.from_xarray(draws.tree(kept)["posterior"].to_dataset())})
