"""`decide`, for the probabilities of any model."""

from collections.abc import Sequence

from pmdecide._decisions.loss import LossLike
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.supplied import SuppliedPredictions
from pmdecide._decisions.supplied_reading import Probabilities
from pmdecide._public.decisions import Decisions, checked_for_shift
from pmdecide._types import ByLabel, Label, StatedPrevalence


def decide(
    probabilities: Probabilities,
    loss: LossLike | None = None,
    *,
    classes: Sequence[Label] | None = None,
    class_dim: str | None = None,
    prevalence: StatedPrevalence | None = None,
    prevalence_counts: ByLabel[float] | None = None,
    trained_prevalence: ByLabel[float] | None = None,
    capacity: ByLabel[int] | None = None,
) -> Decisions:
    """Make minimum-risk decisions from the class probabilities of any model.

    Args:
        probabilities: A DataArray of draws with dimensions chain, draw, rows and classes, whatever the
            last two are called; or a DataFrame with a column per class; or such an array, with `classes`.
        loss: The costs: a `Loss`, or anything that `Loss` takes. None means minimum error.
        classes: For probabilities of one class of two, `(other, positive)`. Also the labels of a
            class dimension that has none.
        class_dim: The dimension of the classes, where the values sum to one over both.
        prevalence: The class probabilities in the population to be decided on, as in `Fit.decide`.
        prevalence_counts: In place of `prevalence`, how many of each class a sample of it held.
        trained_prevalence: The class probabilities in the model's training data; needed to change
            the prevalence.
        capacity: The most rows that an action may take, as in `{"refer": 20}`.

    Returns:
        The decisions, with the index of the probabilities' rows.

    Examples:
        >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
        >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
        >>> pmd.decide(p, loss).actions.tolist()
        ['wait', 'treat', 'treat']

        Where illness is far rarer than it was in training, the same evidence is not enough.

        >>> trained = {"well": 0.5, "ill": 0.5}
        >>> rare = {"well": 0.95, "ill": 0.05}
        >>> pmd.decide(p, loss, prevalence=rare, trained_prevalence=trained).actions.tolist()
        ['wait', 'wait', 'treat']
    """
    predictions = SuppliedPredictions.read(probabilities, classes, trained_prevalence, class_dim)
    problem = Problem.solve(predictions, loss, prevalence, prevalence_counts, capacity)
    return checked_for_shift(problem)
