"""Reading the contents of a version 1 file, which has checksums only on the chunks of its numeric variables."""

import json
from typing import BinaryIO, NamedTuple

import h5py
import numpy as np
import xarray as xr

from pmdecide._math.arrays import Floats
from pmdecide._models.stored import Group, Json

# An HDF5 global heap starts with this signature and its size. Each object in it has a header that starts with
# its index and ends with its size, and is padded. The object of index zero is the free space, header included.
_HEAP_SIGNATURE = b"GCOL\x01\0\0\0"
_HEADER_BYTES = 16
_ALIGNMENT = 8


class Contents(NamedTuple):
    """The fit as JSON, all its arrays end to end, and the groups that a sampler made."""

    description: Json
    numbers: Floats
    trace: dict[str, Group]


def read_version_1(file: h5py.File, stream: BinaryIO) -> Contents:
    """`stream` is the one that `file` has open."""
    text = _checked(file["pmdecide/description"]).tobytes()
    numbers = _checked(file["pmdecide/numbers"])
    trace = {}
    for name in ("posterior", "sample_stats"):
        if f'{{"group":"{name}"}}'.encode() in text:
            trace[name] = _sampler_group(file, stream, name)
    return Contents(json.loads(text), numbers, trace)


def _sampler_group(file: h5py.File, stream: BinaryIO, name: str) -> Group:
    stream.seek(0)
    _check_heaps(stream.read())
    for key in file[name]:
        dataset = file[name][key]
        if not dataset.is_scale and "DIMENSION_LIST" not in dataset.attrs:
            raise ValueError(f"{dataset.name} has lost its dimensions")
        if dataset.fletcher32:
            _checked(dataset)
    stream.seek(0)
    return Group.from_xarray(xr.load_dataset(stream, engine="h5netcdf", group=name))


def _checked(dataset: h5py.Dataset) -> np.ndarray:
    """The values of a variable with checksums.

    The index of its chunks has none. HDF5 would take a lost chunk for one that was never written, skip the
    checksum of a chunk that the index marks so, and pass a chunk that is zero up to and including its checksum.
    """
    if not dataset.fletcher32:
        raise ValueError(f"{dataset.name} has no checksum")
    n_bytes = np.prod(dataset.chunks) * dataset.dtype.itemsize + np.uint32().nbytes
    for chunk in dataset.iter_chunks():
        start = tuple(axis.start for axis in chunk)
        entry = dataset.id.get_chunk_info_by_coord(start)
        if entry.size != n_bytes or entry.filter_mask:
            raise ValueError(f"part of {dataset.name} is lost")
        dataset.id.read_direct_chunk(start)
    return dataset[()]


def _check_heaps(content: bytes) -> None:
    """Refuse a heap of strings whose objects do not fill it exactly: HDF5 can go round one for ever."""
    start = content.find(_HEAP_SIGNATURE)
    while start >= 0:
        end = start + _size_in_header(content, start)
        position = start + _HEADER_BYTES
        while position + _HEADER_BYTES <= min(end, len(content)):
            size = _size_in_header(content, position)
            if content[position : position + 2] == b"\0\0":
                position += size
                break
            position += _HEADER_BYTES + size + -size % _ALIGNMENT
        if not 0 <= end - position < _HEADER_BYTES:
            raise ValueError("its heap of strings is broken")
        start = content.find(_HEAP_SIGNATURE, end)


def _size_in_header(content: bytes, position: int) -> int:
    return int.from_bytes(content[position + _HEADER_BYTES // 2 : position + _HEADER_BYTES], "little")
