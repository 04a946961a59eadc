"""From the contents of a version 1 file to the tree of a version 2 file.

Version 1 is a graph of records in JSON, whose arrays lie end to end in one variable. Both formats are fixed, so
this module knows no class of model. It leaves out the dimensions' labels, which loading does not use.
"""

from math import prod
from typing import Any

import numpy as np

from pmdecide._math.arrays import Floats
from pmdecide._math.tail import NORMAL_DOF
from pmdecide._models.stored import Group, Json, Variable
from pmdecide._models.watching.novelty import FAR_SHARE
from pmdecide._storage.codec import decode, encode

type Record = dict[str, Any]
"""A record's fields, and its name under the key "record"."""

_WEIGHT_CONCENTRATION = 10.0  # version 1 kept no doubt about an ensemble's weights; this was their prior's

_VECTORS = ("class", "feature")
_MATRICES = ("class", "feature", "feature_bis")


def migrated(description: Json, numbers: Floats, trace: dict[str, Group]) -> Group:
    """The root group. `trace` holds the groups that a sampler made, if one did."""
    resolver = _Resolver(numbers)
    with np.errstate(invalid="raise"):  # a NaN where a whole number belongs
        fit = resolver.resolve(description)
    if resolver.n_numbers_read != len(numbers):
        raise ValueError("The description does not account for all the numbers.")
    migrated_fit = _fit(fit)
    written = migrated_fit.children["model"].optional_setting("written", str) or ""
    if "posterior" in trace and not written.startswith("your own model"):
        trace = trace | {"posterior": _with_spread_by_class(trace["posterior"])}
    return Group(children={**trace, "fit": migrated_fit})


def _with_spread_by_class(posterior: Group) -> Group:
    """Version 1 held a shared `sd` and `covariance` once, where a tree now repeats them for each class."""
    draws = posterior.to_xarray()
    for name in ("sd", "covariance"):
        if name in draws and "feature" in draws[name].dims and "class" not in draws[name].dims:
            draws[name] = draws[name].expand_dims({"class": draws["class"]}, axis=2).copy()
    return Group.from_xarray(draws)


class _Resolver:
    """Puts records and arrays in the places of the references to them. Tagged values keep their tags."""

    def __init__(self, numbers: Floats) -> None:
        self._numbers = numbers
        self._records: dict[int, Record] = {}
        self.n_numbers_read = 0

    def resolve(self, node: Any) -> Any:
        match node:
            case list():
                return [self.resolve(item) for item in node]
            case {"array": start, "shape": shape, "dtype": dtype}:
                self.n_numbers_read += prod(shape)
                return self._numbers[start : start + prod(shape)].reshape(shape).astype(dtype)
            case {"same": number}:
                return self._records[number]
            case {"record": name, "number": number, "fields": fields}:
                self._records[number] = {"record": name} | {key: self.resolve(fields[key]) for key in fields}
                return self._records[number]
            case {"value": name, "parts": parts}:
                return {"value": name, "parts": self.resolve(parts)}
        return node


def _items(node: Record) -> list[Any]:
    """The items of a tagged tuple."""
    return node["parts"]


def _stated(node: Any) -> Json:
    """A value that the user stated. The two versions tag all but its arrays alike."""
    match node:
        case np.ndarray():
            return encode(node)
        case list():
            return [_stated(item) for item in node]
        case {"value": name, "parts": parts}:
            return {"value": name, "parts": _stated(parts)}
    return node


def _fit(fit: Record) -> Group:
    names, levels = fit["schema"]["categorical"]["parts"]
    sampling = fit["sampling"]
    settings = {
        "spec": _spec(fit["model"]),
        "sampling": {name: sampling[name] for name in ("chains", "draws", "seed", "progressbar")},
        "schema": {
            "numeric": _items(fit["schema"]["numeric"]),
            "categorical": names,
            "levels": [_items(column) for column in levels],
        },
        "classes": fit["classes"],
        "notes": _items(fit["notes"]),
    }
    if fit["stored_check"] is not None:
        verdicts = decode(fit["stored_check"]).items()
        settings["check"] = [
            {"topic": topic, "seen": seen, "remedy": remedy} for topic, (seen, remedy) in verdicts
        ]
    children = {"summary": _summary(fit["census"]), "model": _model(fit)}
    if fit["stored_envelope"] is not None:
        children["novelty"] = _novelty(fit["stored_envelope"])
    if fit["training"] is not None:
        children["training_rows"] = _training_rows(fit["training"])
    if fit["stored_mix"] is not None:
        children["usual_mix"] = _usual_mix(*_items(fit["stored_mix"]))
    return Group(settings, children=children)


def _spec(spec: Record) -> Json:
    if spec["record"] == "auto":
        return {"kind": "auto"}
    return {
        "kind": spec["record"],
        "covariance": spec["covariance"],
        "prior": _stated_prior(spec["prior"]),
        "transform": spec["transform"],
        "calibrate": bool(spec["calibrate"]),
    }


def _stated_prior(prior: Record | None) -> Json:
    if prior is None or "record" not in prior:
        return prior
    if prior["record"] == "written_prior":
        return {"kind": "pymc", "text": prior["text"]}
    arguments = ("mean", "mean_strength", "scale", "dof", "class_counts")
    return {"kind": "conjugate", **{name: _stated(prior[name]) for name in arguments}}


def _summary(census: Record) -> Group:
    variables = {
        "class_counts": Variable(("class",), census["class_counts"]),
        "low": Variable(("numeric",), census["low"]),
        "high": Variable(("numeric",), census["high"]),
    }
    if level_counts := _items(census["level_counts"]):
        variables["level_counts"] = Variable(("class", "level"), np.hstack(level_counts))
    return Group({"n_rows": census["n_rows"]}, variables)


def _novelty(envelope: Record) -> Group:
    """Version 1 took a row for far beyond the one-in-a-million contour, stretched by a limit. One knot keeps that."""
    settings = {
        "numeric": envelope["design"]["numeric"].tolist(),
        "levels": False,
        "scale": float(envelope["limit"]),
        "dof": NORMAL_DOF,
        "knots": [float(-np.log(1e-6))],
        "surprisals": [float(-np.log(FAR_SHARE))],
    }
    return Group(settings) | _density(envelope["shape"], "seen_class")


def _training_rows(training: Record) -> Group:
    rows = training["rows"]
    variables = {
        "numbers": Variable(("numeric", "row"), rows["numbers"]),
        "codes": Variable(("categorical", "row"), rows["codes"]),
        "labels": Variable(("row",), training["labels"]),
    }
    if training["weights"] is not None:
        variables["weights"] = Variable(("row",), training["weights"])
    if rows["fences"] is not None:
        variables["fences"] = Variable(("side", "numeric"), rows["fences"])
    return Group({"index": rows["index"]}, variables)


def _usual_mix(mean: Floats, dispersion: Floats, size: float) -> Group:
    variables = {"mean": Variable(("class",), mean), "dispersion": Variable(("class",), dispersion)}
    return Group({"effective_rows": float(size)}, variables)


def _model(fit: Record) -> Group:
    prevalence = _proportions([fit["prevalence"]], "class")
    members = [_member(member, prevalence) for member in _items(fit["members"])]
    if fit["model"]["record"] != "auto":
        prior = fit["model"]["prior"]
        is_written = isinstance(prior, dict) and prior.get("record") == "written_prior"
        return members[0] | Group({"written": prior["text"]} if is_written else {})
    used = _items(fit["members"])[0]["recipe"]["design"]["numeric"]
    variables = {
        "weight": Variable(("member",), fit["weights"]),
        "weight_concentration": Variable(("member",), _WEIGHT_CONCENTRATION * fit["weights"]),
        "low": Variable(("used",), fit["census"]["low"][used]),
        "high": Variable(("used",), fit["census"]["high"][used]),
    }
    children = {f"member_{position}": group for position, group in enumerate(members)}
    return Group({"kind": "ensemble"}, variables, children)


def _member(member: Record, prevalence: Group) -> Group:
    recipe = member["recipe"]
    settings = {
        "covariance_type": recipe["structure"],
        "nu": None if recipe["tails"] is None else float(recipe["tails"]),
        "inverse_temperature": float(recipe["temper"]),
        "inverse_temperature_log_sd": float(recipe["temper_sd"]),
    }
    children = {
        "design": _design(recipe["design"]),
        "prior": _prior(recipe["prior"]),
        "prevalence": prevalence,
        "statistics": _statistics(member["statistics"]),
    }
    if levels := _items(member["levels"]):
        children["levels"] = _proportions(levels, "class", "level")
    posterior = member["posterior"]
    kind = _sampled(posterior) if posterior["record"] == "sampled_posterior" else _conjugate(posterior)
    return kind | Group(settings, children=children)


def _conjugate(posterior: Record) -> Group:
    children = {"posterior": _distribution(posterior["conjugate"])}
    if "completions" in posterior and _items(posterior["completions"]):
        completions = [_distribution(completion).variables for completion in _items(posterior["completions"])]
        variables = {}
        for name, variable in completions[0].items():
            stacked = np.array([completion[name].values for completion in completions])
            variables[name] = Variable(("completion", *variable.dims), stacked)
        children["completions"] = Group(variables=variables | {"dof": completions[0]["dof"]})
    return Group({"kind": "conjugate"}, children=children)


def _sampled(posterior: Record) -> Group:
    parameters = posterior["parameters"]
    factor = parameters["factor"]
    draws = {"mean": Variable(("sample", *_VECTORS), parameters["mean"])}
    if factor.ndim == parameters["mean"].ndim:
        draws["sd"] = Variable(("sample", *_VECTORS), factor).squeezed("class")
    else:
        draws["cholesky"] = Variable(("sample", *_MATRICES), factor).squeezed("class")
    if parameters["tails"] is not None:
        draws["nu"] = Variable(("sample",), parameters["tails"])
    children = {"draws": Group(variables=draws)}
    if posterior["closed_form"] is not None:
        children["closed_form"] = _distribution(posterior["closed_form"])
    settings = {
        "kind": "sampled",
        "priors": _items(posterior["priors"]),
        "troubles": _items(posterior["troubles"]),
    }
    return Group(settings, children=children)


def _design(design: Record) -> Group:
    settings = {name: design[name].tolist() for name in ("numeric", "factors", "indicators")}
    transform = design["transform"]
    if transform is None:
        return Group(settings | {"transform": None})
    variables = {"scale": Variable(("transformed",), transform["scale"])}
    if transform["record"] == "normal_scores":
        settings["transform"] = "normal_scores"
        variables["knots"] = Variable(("transformed", "knot"), transform["knots"])
        variables["scores"] = Variable(("transformed", "knot"), transform["scores"])
    else:
        settings["transform"] = "power"
        settings["logged"] = transform["logged"].tolist()
        settings["powered"] = transform["powered"].tolist()
        variables["centre"] = Variable(("transformed",), transform["centre"])
        variables["power"] = Variable(("transformed",), transform["power"])
    return Group(settings, variables)


def _prior(prior: Record) -> Group:
    if prior["record"] == "pooled_prior":
        return Group(
            {"kind": "pooled", "pooling": float(prior["borrow"]), "shrinkage": float(prior["shrink"])}
        )
    variables = {}
    if prior["mean"] is not None:
        variables["mean"] = Variable(_VECTORS, prior["mean"])
    if prior["strength"] is not None:
        variables["strength"] = Variable(("class",), prior["strength"][:, 0])
    if prior["scale"] is not None:
        variables["scale"] = Variable(_MATRICES, prior["scale"]).squeezed("class")
    if prior["dof"] is not None:
        variables["dof"] = Variable(("class",), prior["dof"][:, 0]).squeezed("class")
    return Group({"kind": "partial"}, variables)


def _proportions(parts: list[Record], *dims: str) -> Group:
    """The parts stand one after another along the last of `dims`."""
    variables = {}
    if parts[0]["counts"] is not None:
        variables["concentration"] = Variable(dims, np.hstack([part["counts"] for part in parts]))
        variables["prior_concentration"] = Variable(dims, np.hstack([part["prior_counts"] for part in parts]))
    if parts[0]["draws"] is not None:
        draws = np.concatenate([part["draws"] for part in parts], axis=-2)
        variables["draws"] = Variable(("sample", *dims), np.moveaxis(draws, -1, 0).copy())
    return Group(variables=variables)


def _statistics(statistics: Record) -> Group:
    children = {"observed": _moments(statistics["observed"])}
    if statistics["completed"] is statistics["observed"]:
        return Group(children=children)
    children["completed"] = _moments(statistics["completed"])
    children["completion_density"] = _density(statistics["last_shape"], "class")
    lost_rows = Variable(("class",), statistics["lost"][:, 0])
    return Group({"scale_ratio": float(statistics["scale_ratio"])}, {"lost_rows": lost_rows}, children)


def _moments(moments: Record) -> Group:
    variables = {
        "count": Variable(_VECTORS, moments["count"]).squeezed("feature"),
        "mean": Variable(_VECTORS, moments["mean"]),
        "scatter": Variable(_MATRICES[: moments["scatter"].ndim], moments["scatter"]),
    }
    if not np.array_equal(moments["mass"], moments["count"]):
        variables["mass"] = Variable(_VECTORS, moments["mass"]).squeezed("feature")
    return Group(variables=variables)


def _density(density: Record, class_dim: str) -> Group:
    variables = {
        "mean": Variable((class_dim, "feature"), density["mean"]),
        "cholesky": Variable((class_dim, "feature", "feature_bis"), density["factor"]).squeezed(class_dim),
    }
    for name in ("dof", "inflation"):
        if density[name] is not None:
            variables[name] = Variable((class_dim,), density[name][:, 0])
    return Group(variables=variables)


def _distribution(distribution: Record) -> Group:
    if distribution["record"] == "normal_wishart":
        family = "normal_inverse_wishart"
        scale = Variable(_MATRICES, distribution["scale"]).squeezed("class")
    else:
        family = "normal_inverse_gamma"
        scale = Variable(_VECTORS, distribution["scale"]).squeezed("class", "feature")
    variables = {
        "mean": Variable(_VECTORS, distribution["mean"]),
        "strength": Variable(_VECTORS, distribution["strength"]).squeezed("feature"),
        "scale": scale,
        "dof": Variable(_VECTORS, distribution["dof"]).squeezed("class", "feature"),
    }
    return Group({"family": family}, variables)
