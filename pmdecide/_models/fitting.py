"""Fitting any kind of model to a table."""

from collections.abc import Mapping
from dataclasses import replace

from pmdecide._data.blanks import with_telling_blanks
from pmdecide._data.concealing import concealed
from pmdecide._data.dataset import Dataset, DataSource, DataSummary, summarise_data
from pmdecide._data.screening import find_outliers
from pmdecide._data.unlabelled import screened, unlabelled_rows
from pmdecide._data.weighing import weighed
from pmdecide._limits import refuse_too_many_features, refuse_too_many_levels
from pmdecide._messages import listed, quoted
from pmdecide._models.auto.spec import Auto
from pmdecide._models.base import ModelSpec
from pmdecide._models.fitted import FittedModel
from pmdecide._models.sampling import Sampling
from pmdecide._models.unlabelled.wording import unlabelled_note
from pmdecide._models.watching.novelty import NoveltyDetector
from pmdecide._models.watching.profile import Profile

_SAMPLERS = ("auto", "exact", "nuts")
_ARGUMENTS = (
    "model",
    "weights",
    "groups",
    "unlabelled",
    "draws",
    "chains",
    "sampler",
    "random_seed",
    "progressbar",
)
_NUTS_ARGUMENTS = {
    "tune",
    "target_accept",
    "cores",
    "nuts_sampler",
    "nuts",
    "init",
    "initvals",
    "idata_kwargs",
}


def read_spec(model: object) -> ModelSpec:
    if model is None:
        return Auto()
    if not isinstance(model, ModelSpec):
        raise TypeError(f"`model` must be a model, such as `Gaussian('shared')` or `Auto()`, not {model!r}.")
    return model._prepared()


def uses_nuts(spec: ModelSpec, sampler: object, options: Mapping[str, object]) -> bool:
    if sampler not in _SAMPLERS:
        raise ValueError(
            f"`sampler` must be one of {listed(_SAMPLERS)}, not {quoted(sampler)}. To choose an implementation of "
            "NUTS, pass `sampler='nuts'` and `nuts_sampler=`."
        )
    if sampler == "exact" and spec._needs_nuts:
        raise ValueError(f"{spec!r} is not conjugate, so it has no exact sampler. Leave `sampler` at 'auto'.")
    nuts = sampler == "nuts" or spec._needs_nuts
    if options and not nuts:
        remedy = f"Leave it out, or use one of {listed(_ARGUMENTS, len(_ARGUMENTS))}."
        if set(options) <= _NUTS_ARGUMENTS:
            how = "name a model and pass" if spec._adapts else "pass"
            remedy = (
                f"This model needs no NUTS, so leave it out; or {how} `sampler='nuts'` to use NUTS anyway."
            )
        raise TypeError(f"`fit` has no argument {listed(options)}. {remedy}")
    return nuts


def fit_spec(
    spec: ModelSpec,
    source: DataSource,
    sampling: Sampling,
    nuts_options: Mapping[str, object] | None = None,
    *,
    conceal: bool = True,
) -> FittedModel:
    """By NUTS if there are `nuts_options`, even empty ones. That needs the rows in memory."""
    refuse_too_many_features(len(source.schema.numeric), len(source.classes))
    refuse_too_many_levels(sum(map(len, source.schema.categorical.values())), len(source.classes))
    source, summary, notes = weighed(source, summarise_data(source), weights_are_counts=not spec._adapts)
    if spec._adapts:
        with_blanks = with_telling_blanks(source)
        if with_blanks is not source:
            source = with_blanks
            summary = _summarised_again(source, summary)
    outliers = find_outliers(source, summary)
    notes += outliers.announce(spec._adapts)
    fences = outliers.fences if spec._adapts else None
    if fences is not None:
        source = source.fenced(fences)
        summary = _summarised_again(source, summary)
    if conceal:
        source, summary, withheld_notes = concealed(source, summary, spec._adapts)
        notes += withheld_notes
    n_unlabelled = len(unlabelled_rows(source) or ())
    if isinstance(source, Dataset) and n_unlabelled:
        _refuse_unless_it_takes_unlabelled(spec, nuts_options is not None)
        source, outlier_notes = screened(source, summary)
        notes += outlier_notes
    dataset = source if isinstance(source, Dataset) else None
    if nuts_options is None:
        model = spec._fit(source, summary, sampling)
    else:
        assert dataset is not None
        model, sampling = spec._fit_by_nuts(dataset, summary, sampling, nuts_options)
    if fences is not None:
        model = model.setting_aside(outliers)
    if n_unlabelled:
        notes += (unlabelled_note(n_unlabelled, model, spec._adapts),)
    used = set(model.numeric_columns.tolist())
    unused = [name for column, name in enumerate(source.schema.numeric) if column not in used]
    unused = [name for name in unused if source.schema.blank_feature_of(name) is None]
    if unused:
        notes += (f"Not used, being constant or empty: {listed(unused)}.",)
    fitted = FittedModel(spec, model, sampling, summary, dataset, notes)
    if dataset is not None:
        return fitted
    return replace(
        fitted,
        stored_novelty=NoveltyDetector.of(source, summary, fences),
        stored_profile=Profile.of(source, summary),
    )


def _refuse_unless_it_takes_unlabelled(spec: ModelSpec, by_nuts: bool) -> None:
    if by_nuts or not spec._takes_unlabelled:
        raise TypeError(
            f"{spec!r}{' by NUTS' if by_nuts else ''} cannot learn from `unlabelled` rows. Use `Auto()` or a "
            "conjugate `Gaussian` with `sampler` left at 'auto', or leave them out."
        )


def _summarised_again(source: DataSource, earlier: DataSummary) -> DataSummary:
    """After a change to the features, which leaves the labels as they were."""
    return replace(summarise_data(source), effective_labels=earlier.effective_labels)
