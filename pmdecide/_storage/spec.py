"""The spec that a fit was made from, to and from its stored setting."""

from dataclasses import fields, is_dataclass

from pmdecide._models.base import ModelSpec
from pmdecide._models.conjugate_prior import ConjugatePrior
from pmdecide._models.registry import spec_class
from pmdecide._models.sampled.pymc_prior import PyMCPrior
from pmdecide._models.stored import Group, Json
from pmdecide._storage.codec import decode, encode


def spec_to_stored(spec: ModelSpec) -> Json:
    """Its kind and its arguments. Their names are public, so no rename can touch them."""
    assert is_dataclass(spec)
    arguments = {field.name: _argument_to_stored(getattr(spec, field.name)) for field in fields(spec)}
    return {"kind": spec.kind, **arguments}


def spec_from_stored(spec: Group) -> ModelSpec:
    arguments = {
        name: _argument_from_stored(value) for name, value in spec.settings.items() if name != "kind"
    }
    return spec_class(spec.setting("kind", str))(**arguments)


def _argument_to_stored(value: object) -> Json:
    if isinstance(value, PyMCPrior):
        return {"kind": "pymc", "text": value.text}
    if not isinstance(value, ConjugatePrior):
        return encode(value)
    return {
        "kind": "conjugate",
        "mean": encode(value.mean),
        "mean_strength": encode(value.mean_strength),
        "scale": encode(value.scale),
        "dof": encode(value.dof),
        "class_counts": encode(value.class_counts),
    }


def _argument_from_stored(value: Json) -> object:
    if not isinstance(value, dict) or "kind" not in value:
        return decode(value)
    if value["kind"] == "pymc":
        return PyMCPrior(value["text"])
    return ConjugatePrior(
        mean=decode(value["mean"]),
        mean_strength=decode(value["mean_strength"]),
        scale=decode(value["scale"]),
        dof=decode(value["dof"]),
        class_counts=decode(value["class_counts"]),
    )
