"""The names that members' variables have in an ensemble's tree and PyMC model."""


def member_name(number: int, name: str) -> str:
    """As PyMC names the variables of nested models."""
    return f"member{number}::{name}"


def member_dim(number: int, dim: str) -> str:
    """A member may work on other scales than the data's, so its axes do not go by the features' names."""
    return dim if dim == "class" else f"member{number}_{dim.replace('feature', 'axis')}"
