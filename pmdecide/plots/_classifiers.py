"""Plots of a classifier: the action that it takes along one, two or three axes."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from mpl_toolkits.mplot3d import Axes3D
from numpy.typing import ArrayLike

from pmdecide._decisions.loss import LossLike
from pmdecide._drawing.line import draw_densities, draw_posteriors, draw_risks
from pmdecide._drawing.plane import draw_regions
from pmdecide._drawing.scene import Scene, feature_view, fisher_view, plane_view
from pmdecide._drawing.space import draw_surface
from pmdecide._models.fitted import FittedModel
from pmdecide._public.classifier import Classifier
from pmdecide._types import ByLabel, Label


def densities(
    classifier: Classifier,
    loss: LossLike | None = None,
    *,
    feature: Label | None = None,
    prevalence: ByLabel[float] | None = None,
    limits: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot P(class) p(x | class) over the decision regions. The hatched area is the probability of error.

    An error is a case that gets an action other than the best for its class. A fit shows its
    posterior predictive densities, averaged over its members.

    Args:
        classifier: The result of `fit` or `known`.
        loss: The costs. None means minimum error.
        feature: The feature to show, if there are several; the others are integrated out.
        prevalence: Each class's share, in place of the classifier's own.
        limits: The range to show, `(low, high)`.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import matplotlib.pyplot as plt
        >>> model = pmd.known(means={"noise": {"volts": 0}, "signal": {"volts": 2}}, covariances=1)
        >>> ax = pmd.plots.densities(model)
        >>> [text.get_text() for text in ax.get_legend().get_texts()]
        ['noise', 'signal', 'error', 'decide noise', 'decide signal']
        >>> plt.close(ax.figure)
    """
    scene = _line_scene(classifier, loss, feature, prevalence, limits)
    error_label = "error" if loss is None else "not the best action\nfor the true class"
    return draw_densities(scene, error_label, ax)


def posteriors(
    classifier: Classifier,
    loss: LossLike | None = None,
    *,
    feature: Label | None = None,
    prevalence: ByLabel[float] | None = None,
    limits: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot P(class | x) over the decision regions, with P(error | x) hatched. A fit adds 89% intervals.

    Args:
        classifier: The result of `fit` or `known`.
        loss: The costs. None means minimum error.
        feature: The feature to show, if there are several; the others are integrated out.
        prevalence: Each class's share, in place of the classifier's own.
        limits: The range to show, `(low, high)`.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import matplotlib.pyplot as plt
        >>> fit = pmd.fit(pmd.datasets.penguins().dropna(), "species", pmd.Gaussian(), random_seed=1)
        >>> ax = pmd.plots.posteriors(fit, feature="flipper_length_mm")
        >>> ax.get_xlabel(), ax.get_ylabel()
        ('flipper_length_mm', 'P(class | x)')
        >>> plt.close(ax.figure)
    """
    return draw_posteriors(_line_scene(classifier, loss, feature, prevalence, limits), ax)


def risks(
    classifier: Classifier,
    loss: LossLike | None = None,
    *,
    feature: Label | None = None,
    prevalence: ByLabel[float] | None = None,
    limits: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each action's expected cost, with the least one hatched. A fit adds 89% intervals.

    Args:
        classifier: The result of `fit` or `known`.
        loss: The costs. None means minimum error.
        feature: The feature to show, if there are several; the others are integrated out.
        prevalence: Each class's share, in place of the classifier's own.
        limits: The range to show, `(low, high)`.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import matplotlib.pyplot as plt
        >>> model = pmd.known(means={"well": 0, "ill": 2}, covariances=1)
        >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
        >>> ax = pmd.plots.risks(model, loss, limits=(-3, 5))
        >>> [text.get_text() for text in ax.get_legend().get_texts()]
        ['wait', 'treat', 'least risk', 'decide wait', 'decide treat']
        >>> plt.close(ax.figure)
    """
    return draw_risks(_line_scene(classifier, loss, feature, prevalence, limits), ax)


def decision_regions(
    classifier: Classifier,
    loss: LossLike | None = None,
    *,
    features: Sequence[Label] | None = None,
    prevalence: ByLabel[float] | None = None,
    data: bool = True,
    ellipses: bool = True,
    uncertainty: bool = True,
    limits: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the action that `decide` takes at each point of a plane, for any model.

    Args:
        classifier: The result of `fit` or `known`.
        loss: The costs. None means minimum error.
        features: The pair to show; the others are integrated out. Without it, a model with more than
            two numeric features is shown in its `fisher_plane`.
        prevalence: Each class's share, in place of the classifier's own.
        data: Whether to show training rows, at most about 1,500. If not, the plot holds none, and
            marks the classes' centres.
        ellipses: Whether to outline each class, or each component of a mixture, at Mahalanobis
            distances 1 and 2. A transform bends the ellipses. An average of members has none of its own,
            so the ellipses and the centres are those of just one member, as the legend says.
        uncertainty: Whether to shade a fit's 89% band around each boundary.
        limits: The ranges to show, `((low, high), (low, high))`.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import matplotlib.pyplot as plt
        >>> model = pmd.known(means={"well": [0, 0], "ill": [2, 1]}, covariances=1)
        >>> ax = pmd.plots.decision_regions(model)
        >>> [text.get_text() for text in ax.get_legend().get_texts()]
        ['well', 'ill', 'decide well', 'decide ill', '1 and 2 sd']
        >>> plt.close(ax.figure)
    """
    view = plane_view(_fitted_model(classifier), features, loss, prevalence)
    return draw_regions(Scene(view, data, limits), ellipses, uncertainty, ax)


def fisher_plane(
    classifier: Classifier,
    loss: LossLike | None = None,
    *,
    prevalence: ByLabel[float] | None = None,
    data: bool = True,
    ellipses: bool = True,
    uncertainty: bool = True,
    limits: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot `decision_regions` in the plane that best separates the class means (Fisher, 1936).

    The regions are a slice through the centre of the classes, with categorical features integrated
    out. Ellipses and complete rows are projected onto it, so a row's own action may differ from its region's.
    With two classes the second axis is the one along which their spreads differ most. For an average of
    members, the ellipses of one of them place the plane, and the regions are those of the whole average.

    Args:
        classifier: The result of `fit` or `known`.
        loss: The costs. None means minimum error.
        prevalence: Each class's share, in place of the classifier's own.
        data: Whether to show training rows, at most about 1,500. If not, the plot holds none, and
            marks the classes' centres.
        ellipses: Whether to outline each class, or each component of a mixture, at Mahalanobis
            distances 1 and 2. A transform bends the ellipses. An average of members has none of its own,
            so the ellipses and the centres are those of just one member, as the legend says.
        uncertainty: Whether to shade a fit's 89% band around each boundary.
        limits: The ranges to show, `((low, high), (low, high))`.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import matplotlib.pyplot as plt
        >>> fit = pmd.fit(pmd.datasets.penguins().dropna(), "species", pmd.Gaussian(), random_seed=1)
        >>> ax = pmd.plots.fisher_plane(fit, uncertainty=False)
        >>> ax.get_xlabel(), ax.get_ylabel()
        ('Fisher discriminant 1', 'Fisher discriminant 2')
        >>> plt.close(ax.figure)
    """
    view = fisher_view(_fitted_model(classifier), loss, prevalence)
    return draw_regions(Scene(view, data, limits), ellipses, uncertainty, ax)


def decision_surface(
    classifier: Classifier,
    loss: LossLike | None = None,
    *,
    features: Sequence[Label] | None = None,
    prevalence: ByLabel[float] | None = None,
    data: bool = True,
    limits: ArrayLike | None = None,
    ax: Axes3D | None = None,
) -> Axes3D:
    """Plot the surfaces on which the action changes, in three features.

    Args:
        classifier: The result of `fit` or `known`.
        loss: The costs. None means minimum error.
        features: The three to show, if there are more; the others are integrated out.
        prevalence: Each class's share, in place of the classifier's own.
        data: Whether to show training rows, at most about 1,500. If not, the plot holds none, and
            marks the classes' centres. For an average of members, those are the centres under just one.
        limits: The ranges to show, a `(low, high)` for each feature.
        ax: The axes to draw on, made with `projection="3d"`. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import matplotlib.pyplot as plt
        >>> model = pmd.known(means={"well": [0, 0, 0], "ill": [2, 1, 1]}, covariances=1)
        >>> ax = pmd.plots.decision_surface(model)
        >>> [text.get_text() for text in ax.get_legend().get_texts()]
        ['well', 'ill', 'well | ill']
        >>> plt.close(ax.figure)
    """
    if not isinstance(ax, Axes3D | None):
        raise TypeError("A surface needs three-dimensional axes: `figure.add_subplot(projection='3d')`.")
    view = feature_view(_fitted_model(classifier), features, 3, loss, prevalence)
    return draw_surface(Scene(view, data, limits), ax)


def _line_scene(
    classifier: Classifier,
    loss: LossLike | None,
    feature: Label | None,
    prevalence: ByLabel[float] | None,
    limits: tuple[float, float] | None,
) -> Scene:
    """The scene along one feature."""
    features = None if feature is None else [feature]
    view = feature_view(_fitted_model(classifier), features, 1, loss, prevalence)
    return Scene(view, stated_limits=limits)


def _fitted_model(classifier: object) -> FittedModel:
    """The model behind what the user passed, which must be a classifier."""
    if not isinstance(classifier, Classifier):
        raise TypeError(f"This plot takes the result of `fit` or `known`, not a {type(classifier).__name__}.")
    return classifier._fitted
