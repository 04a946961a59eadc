"""Which models have which closed forms. The textbook's model is one normal density for each class."""

from collections.abc import Collection
from enum import Enum, auto

from pmdecide._decisions.problem import Problem
from pmdecide._limits import MOST_DRAWN_PARAMETERS, MOST_DRAWN_PROBABILITIES, refuse_too_many_draws
from pmdecide._math.parameters import Parameters
from pmdecide._models.base import ClassModel, Draws
from pmdecide._models.feature_density import Outline
from pmdecide._models.fitted import FittedModel
from pmdecide._models.gaussian.model import GaussianDraws
from pmdecide._models.predictions import ModelPredictions


class Departure(Enum):
    """A way in which a model is not one normal density for each class, in the user's units."""

    NOT_ONE_GAUSSIAN = auto()
    OTHER_DENSITY = auto()
    INDICATORS = auto()
    TRANSFORM = auto()
    STUDENT_T = auto()
    CALIBRATION = auto()


def departures(fitted: FittedModel) -> dict[Departure, str]:
    """The model's departures from the textbook's, each with words that can follow "it"."""
    n_members = len(fitted.model.members)
    if n_members > 1:
        return {Departure.NOT_ONE_GAUSSIAN: f"averages {n_members} members"}
    if not isinstance(sole_draws(fitted), GaussianDraws):
        departure = Departure.NOT_ONE_GAUSSIAN if fitted.model.density is None else Departure.OTHER_DENSITY
        return {departure: "is not one Gaussian for each class"}

    design, typical = outline(fitted)
    found = {}
    if len(design.indicators):
        found[Departure.INDICATORS] = "treats categories as 0/1 numbers"
    if design.transform is not None:
        found[Departure.TRANSFORM] = "transforms its features"
    if typical.nu is not None:
        found[Departure.STUDENT_T] = "has Student-t classes"
    if sole_member(fitted).calibration.inverse_temperature != 1:
        found[Departure.CALIBRATION] = "tempers its likelihood"
    return found


def departs_only_by(fitted: FittedModel, allowed: Collection[Departure]) -> bool:
    return all(departure in allowed for departure in departures(fitted))


def require_closed_form(fitted: FittedModel, what: str, allowed: Collection[Departure], instead: str) -> None:
    """Refuse `what`, and point to `instead`, unless the model departs only in the `allowed` ways."""
    obstacles = [words for departure, words in departures(fitted).items() if departure not in allowed]
    if obstacles:
        raise ValueError(
            f"This model has no closed form for {what}: it {', and it '.join(obstacles)}. Fit a plain "
            f"`Gaussian(...)` for that, or use {instead}."
        )


def sole_member(fitted: FittedModel) -> ClassModel:
    """The model behind a fit that is no average of several."""
    (member,) = fitted.model.members
    return member


def sole_draws(fitted: FittedModel) -> Draws:
    """The draws of `sole_member`."""
    (draws,) = fitted.draws.members
    return draws


def parameter_draws(fitted: FittedModel) -> Parameters:
    """The means and covariances in every draw, for a model that is one Gaussian for each class."""
    draws = sole_draws(fitted)
    assert isinstance(draws, GaussianDraws)
    return draws.parameters


def outline(fitted: FittedModel) -> Outline:
    """A typical ellipsoid for each class. A model without a density is refused."""
    density = fitted.model.density
    if density is None:
        raise ValueError("This model has no density of the features, so it cannot be shown along them.")
    return density.outline


def refuse_too_many_rows(n_rows: int, numbers_per_row: int) -> None:
    """Refuse draws of a quantity of rows that would not fit in memory."""
    refuse_too_many_draws(
        n_rows * numbers_per_row,
        MOST_DRAWN_PROBABILITIES,
        f"The draws of {n_rows:,} rows",
        "Pass fewer rows at a time.",
    )


def refuse_large_matrices(fitted: FittedModel, what: str, matrices_per_draw: int) -> None:
    """Refuse draws of matrices over the numeric features that would not fit in memory."""
    numbers = matrices_per_draw * fitted.sampling.size * len(fitted.schema.numeric) ** 2
    refuse_too_many_draws(
        numbers, MOST_DRAWN_PARAMETERS, f"The draws of {what}", "Use `.plug_in()`, or fit with fewer draws."
    )


def prevalence_source(problem: Problem) -> str:
    """Where the prevalence that decisions assume comes from, to follow the word "as"."""
    predictions = problem.predictions
    parameters_are_known = isinstance(predictions, ModelPredictions) and predictions.fitted.known
    if parameters_are_known and problem.prevalence is None:
        return "given"
    return problem.target_prevalence.source
