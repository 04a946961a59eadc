"""A tree of groups as a netCDF-4 file, with a checksum over its bytes.

netCDF-4 is HDF5 with a few conventions for dimensions, which this module follows through h5py's low-level
interface. A default fit has some two hundred small variables, and the netCDF libraries take milliseconds for each.
"""

import json
import zlib
from collections.abc import Mapping
from functools import cache
from itertools import count
from numbers import Real
from pathlib import Path
from typing import BinaryIO, NamedTuple

import h5py
import numpy as np
import pandas as pd
from h5py import h5a, h5d, h5ds, h5g, h5o, h5p, h5s, h5t

from pmdecide._models.stored import Group, Variable

_CHECKSUM = "checksum"
_CHECKSUM_BYTES = 4
_BLOCK_BYTES = 2**20  # read at a time for the checksum, so that it takes no memory to speak of
_HDF5_FORMAT = ("v108", "v108")  # the oldest in which HDF5 has checksums on its own headers

# netCDF's conventions: a dimension's number, a variable's dimensions by number, and a dimension without labels.
_DIMENSION_ID = b"_Netcdf4Dimid"
_DIMENSION_IDS = b"_Netcdf4Coordinates"
_UNLABELLED = "This is a netCDF dimension but not a netCDF variable."

# netCDF has no booleans or times. These are stored as whole numbers, in the way that xarray understands.
_TIME_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_MISSING_TEXT = "(missing)"  # stands for None among strings, as in a sampler's messages


class _Dimension(NamedTuple):
    number: int
    size: int
    scale: h5d.DatasetID


def write(root: Group, path: Path) -> None:
    """Write the tree, and then the checksum of the file into the place kept for it."""
    placeholder = Variable((), np.zeros((), "<u4"))
    with h5py.File(path, "w", libver=_HDF5_FORMAT, track_order=True) as file:
        _Writer().write_group(file["/"].id, root | Group(variables={_CHECKSUM: placeholder}), {})
        offset = file[_CHECKSUM].id.get_offset()
    with path.open("r+b") as stream:
        checksum = _checksum(stream, offset)
        stream.seek(offset)
        stream.write(checksum)


def is_intact(file: h5py.File, stream: BinaryIO) -> bool:
    """Whether the bytes of `stream`, which `file` has open, are those that `write` left.

    Ask before `read`: HDF5 trusts parts of a file, such as its heap of strings, and may hang if they are damaged.
    """
    offset = file[_CHECKSUM].id.get_offset()
    stream.seek(offset)
    return stream.read(_CHECKSUM_BYTES) == _checksum(stream, offset)


def read(file: h5py.File) -> Group:
    return _read_group(file["/"].id, {})


def _checksum(stream: BinaryIO, offset: int) -> bytes:
    """The CRC-32 of all the bytes but the checksum's own, which stand at `offset`."""
    stream.seek(0)
    crc = 0
    for start in range(0, offset, _BLOCK_BYTES):
        crc = zlib.crc32(stream.read(min(_BLOCK_BYTES, offset - start)), crc)
    stream.seek(offset + _CHECKSUM_BYTES)
    while block := stream.read(_BLOCK_BYTES):
        crc = zlib.crc32(block, crc)
    return crc.to_bytes(_CHECKSUM_BYTES, "little")


class _Writer:
    """Numbers the dimensions, which netCDF does across the whole file."""

    def __init__(self) -> None:
        self._numbers = count()
        self._group_options = h5p.create(h5p.GROUP_CREATE)
        self._group_options.set_link_creation_order(h5p.CRT_ORDER_TRACKED | h5p.CRT_ORDER_INDEXED)
        self._group_options.set_obj_track_times(False)
        self._dataset_options = h5p.create(h5p.DATASET_CREATE)
        self._dataset_options.set_obj_track_times(False)

    def write_group(self, target: h5g.GroupID, group: Group, inherited: Mapping[str, _Dimension]) -> None:
        """Dimensions come first, then variables, then groups: the order in which `_read_group` needs them."""
        if group.settings:
            text = json.dumps(group.settings, allow_nan=False, separators=(",", ":"))
            _write_text(target, b"settings", text)
        for name, value in group.attributes.items():
            _write_attribute(target, name, value)
        dimensions = dict(inherited)
        for name, variable in group.variables.items():
            for dim, size in zip(variable.dims, variable.values.shape, strict=True):
                if dim not in dimensions:
                    dimensions[dim] = self._write_dimension(target, dim, size, group.variables.get(dim))
                if dimensions[dim].size != size:
                    raise ValueError(
                        f"{name!r} has {size} entries along {dim!r}, not {dimensions[dim].size}."
                    )
        for name, variable in group.variables.items():
            if name not in dimensions:
                self._write_variable(
                    target, name, variable.values, [dimensions[dim] for dim in variable.dims]
                )
        for name, child in group.children.items():
            self.write_group(h5g.create(target, name.encode(), gcpl=self._group_options), child, dimensions)

    def _write_dimension(
        self, target: h5g.GroupID, name: str, size: int, labels: Variable | None
    ) -> _Dimension:
        number = next(self._numbers)
        if labels is None:
            space = h5s.create_simple((size,))
            scale = h5d.create(target, name.encode(), h5t.IEEE_F32BE, space, self._dataset_options)
            h5ds.set_scale(scale, f"{_UNLABELLED}{size:10}".encode())
        else:
            scale = self._write_values(target, name, labels.values)
            h5ds.set_scale(scale, name.encode())
            _write_integers(scale, _DIMENSION_IDS, [number])
        _write_integers(scale, _DIMENSION_ID, number)
        return _Dimension(number, size, scale)

    def _write_variable(
        self, target: h5g.GroupID, name: str, values: np.ndarray, dimensions: list[_Dimension]
    ) -> None:
        dataset = self._write_values(target, name, values)
        for axis, dimension in enumerate(dimensions):
            h5ds.attach_scale(dataset, dimension.scale, axis)
        if dimensions:
            _write_integers(dataset, _DIMENSION_IDS, [dimension.number for dimension in dimensions])

    def _write_values(self, target: h5g.GroupID, name: str, values: np.ndarray) -> h5d.DatasetID:
        stored, attributes = _storable(values)
        space = h5s.create_simple(stored.shape)
        file_type = h5t.py_create(stored.dtype, logical=True)
        dataset = h5d.create(target, name.encode(), file_type, space, self._dataset_options)
        dataset.write(h5s.ALL, h5s.ALL, np.asarray(stored, order="C"))
        for key, text in attributes.items():
            _write_text(dataset, key, text)
        return dataset


def _storable(values: np.ndarray) -> tuple[np.ndarray, dict[bytes, str]]:
    """`values` in a type that netCDF has, and the attributes that tell how to bring them back."""
    kind = values.dtype.kind
    if kind in "iuf":
        return values, {}
    if kind == "b":
        return values.astype(np.int8), {b"dtype": "bool"}
    if kind in "mM":
        unit = _TIME_UNITS[np.datetime_data(values.dtype)[0]]
        units = f"{unit} since 1970-01-01" if kind == "M" else unit
        return values.astype(np.int64), {b"dtype": values.dtype.name, b"units": units}
    attributes = {}
    if kind == "O" and pd.isna(values).any():
        values = np.where(pd.isna(values), _MISSING_TEXT, values)
        attributes[b"missing_value"] = _MISSING_TEXT
    texts = [_utf8(str(value)) for value in values.ravel().tolist()]
    return np.array(texts, h5py.string_dtype()).reshape(values.shape), attributes


def _utf8(text: str) -> bytes:
    """HDF5 ends a string at its first null."""
    return text.replace("\0", "\\0").encode(errors="backslashreplace")


def _write_attribute(target: h5g.GroupID, name: str, value: object) -> None:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    items = value if isinstance(value, list | tuple) else [value]
    are_numbers = all(isinstance(item, Real) and not isinstance(item, bool) for item in items)
    are_texts = items is value and all(isinstance(item, str) for item in items)
    if are_numbers or are_texts:
        h5py.Group(target).attrs[name] = value
    else:
        _write_text(target, name.encode(), str(value))


def _write_text(target: h5g.GroupID | h5d.DatasetID, name: bytes, text: str) -> None:
    """Of fixed length, which keeps it in the header, under HDF5's own checksum."""
    value = np.array(_utf8(text))
    string = h5t.C_S1.copy()
    string.set_size(value.itemsize)
    string.set_cset(h5t.CSET_UTF8)
    h5a.create(target, name, string, _space(())).write(value, string)


def _write_integers(target: h5d.DatasetID, name: bytes, numbers: int | list[int]) -> None:
    value = np.array(numbers, np.int32)
    h5a.create(target, name, h5t.NATIVE_INT32, _space(value.shape)).write(value, h5t.NATIVE_INT32)


@cache
def _space(shape: tuple[int, ...]) -> h5s.SpaceID:
    return h5s.create_simple(shape)


def _read_group(source: h5g.GroupID, dimension_names: dict[int, str]) -> Group:
    """`dimension_names` gathers the dimensions by number, as they are met."""
    variables = {}
    children = {}
    for name in source:
        item = h5o.open(source, name)
        if isinstance(item, h5g.GroupID):
            children[name.decode()] = _read_group(item, dimension_names)
            continue
        shape = item.shape
        if h5a.exists(item, _DIMENSION_ID):
            dimension_names[_read_integers(item, _DIMENSION_ID, 1)[0]] = name.decode()
            if not h5a.exists(item, _DIMENSION_IDS):
                continue
        numbers = _read_integers(item, _DIMENSION_IDS, len(shape)) if shape else []
        dims = tuple(dimension_names[number] for number in numbers)
        variables[name.decode()] = Variable(dims, _read_values(item, shape))
    attributes = _read_attributes(source)
    settings = json.loads(str(attributes.pop("settings", "{}")))
    return Group(settings, variables, children, attributes)


def _read_values(dataset: h5d.DatasetID, shape: tuple[int, ...]) -> np.ndarray:
    values = np.empty(shape, dataset.dtype)
    dataset.read(h5s.ALL, h5s.ALL, values)
    if values.dtype.kind == "O":
        values = np.array([text.decode() for text in values.ravel()], str).reshape(shape)
        if h5a.exists(dataset, b"missing_value"):
            missing = values == _MISSING_TEXT
            values = values.astype(object)
            values[missing] = None
        return values
    if h5a.exists(dataset, b"dtype"):
        return values.astype(_read_text(h5a.open(dataset, b"dtype")))
    return values


def _read_attributes(source: h5g.GroupID) -> dict[str, object]:
    attributes: dict[str, object] = {}
    for position in range(h5a.get_num_attrs(source)):
        attribute = h5a.open(source, index=position)
        name = attribute.name.decode()
        if attribute.dtype.kind == "S":
            attributes[name] = _read_text(attribute)
        else:
            attributes[name] = h5py.Group(source).attrs[name].tolist()
    return attributes


def _read_text(attribute: h5a.AttrID) -> str:
    value = np.empty((), attribute.dtype)
    attribute.read(value, attribute.get_type())
    return value.item().decode()


def _read_integers(dataset: h5d.DatasetID, name: bytes, size: int) -> list[int]:
    attribute = h5a.open(dataset, name)
    numbers = np.empty(size, np.int32)
    if attribute.get_storage_size() != numbers.nbytes:
        raise ValueError(f"The attribute {name.decode()} does not hold {size} numbers.")
    attribute.read(numbers, h5t.NATIVE_INT32)
    return numbers.tolist()
