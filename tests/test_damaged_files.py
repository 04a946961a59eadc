"""A damaged file gives a clear error or the very same fit.

For a longer run, give a first seed and a number of cases for each file: `python tests/test_damaged_files.py 0 500`.
"""

import faulthandler
import io
import pickle
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np
import xarray as xr

import pmdecide as pmd

FIXTURES = Path(__file__).parent / "fixtures" / "version-1"
KINDS = ["auto-member", "rows-outlier", "pymc-priors"]
CLEAR = re.compile(
    "truncated, damaged or of another kind|lacks part of a saved fit|not saved by pmdecide|Upgrade"
)
SECONDS_FOR_A_CASE = 20


def some_position(content, rng):
    """Anywhere; or as often just after the signature of one of HDF5's structures, which are few and small."""
    if rng.random() < 0.5:
        return rng.integers(len(content))
    signature = rng.choice([b"GCOL", b"TREE", b"OHDR", b"HDF"])
    starts = [match.start() for match in re.finditer(signature, content)] or [0]
    return min(rng.choice(starts) + rng.integers(2 ** rng.integers(4, 11)), len(content) - 1)


def flip_bytes(path, rng):
    content = bytearray(path.read_bytes())
    for _ in range(rng.choice([1, 1, 2, 8])):
        content[some_position(content, rng)] ^= rng.integers(1, 256)
    path.write_bytes(content)


def zero_a_run(path, rng):
    content = np.fromfile(path, np.uint8)
    start = some_position(content.tobytes(), rng)
    content[start : start + 2 ** rng.integers(1, 14)] = 0
    content.tofile(path)


def zero_a_heap(path, rng):
    """Given such a heap of strings, HDF5 never returns."""
    content = bytearray(path.read_bytes())
    start = rng.choice([match.start() for match in re.finditer(b"GCOL", content)])
    content[start + 16 : start + 64] = bytes(48)
    path.write_bytes(content)


def truncate(path, rng):
    content = path.read_bytes()
    path.write_bytes(content[: rng.choice([rng.integers(len(content)), -rng.integers(1, 64)])])


def append_bytes(path, rng):
    path.write_bytes(path.read_bytes() + rng.bytes(rng.integers(1, 5000)))


def some_item(file, rng, wanted):
    items = [file]
    file.visititems(lambda _, item: items.append(item))
    items = [item for item in items if wanted(item)]
    return items[rng.integers(len(items))]


def is_numeric(item):
    return isinstance(item, h5py.Dataset) and item.dtype.kind in "iuf" and item.size > 1


def delete_an_item(path, rng):
    with h5py.File(path, "a") as file:
        del file[some_item(file, rng, lambda item: item.name != "/").name]


def reshape_a_variable(path, rng):
    with h5py.File(path, "a") as file:
        name = some_item(file, rng, is_numeric).name
        values = file[name][()]
        del file[name]
        file.create_dataset(name, data=values[1:] if rng.random() < 0.5 else values[None], fletcher32=True)


def change_a_value(path, rng):
    with h5py.File(path, "a") as file:
        variable = some_item(file, rng, is_numeric)
        variable[tuple(rng.integers(variable.shape))] += 1


def change_a_label(path, rng):
    with h5py.File(path, "a") as file:
        some_item(file, rng, lambda item: isinstance(item, h5py.Dataset) and item.dtype == object)[0] = (
            "other"
        )


def change_an_attribute(path, rng):
    with h5py.File(path, "a") as file:
        attributes = file.attrs if rng.random() < 0.3 else some_item(file, rng, lambda item: item.attrs).attrs
        values = [0, 1, 2, 3, 2.5, "text", "{}", [1, 2]]
        attributes[rng.choice(list(attributes))] = values[rng.integers(len(values))]


TO_BYTES = [flip_bytes, flip_bytes, zero_a_run, zero_a_run, zero_a_heap, truncate, append_bytes]
EDITS = [delete_an_item, reshape_a_variable, change_a_label, change_an_attribute]
# Version 1 has no way to tell a value that was rewritten together with its chunk's checksum.
DAMAGE = {1: [*TO_BYTES, *EDITS], 2: [*TO_BYTES, *EDITS, change_a_value]}


def fingerprint(fit, version):
    """All of a fit; but version 1 cannot tell a change to a sampler's own groups, which only `idata` shows."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            return "left out" if version == 1 and isinstance(value, xr.Dataset) else None

    stream = io.BytesIO()
    Pickler(stream).dump(fit)
    return stream.getvalue()


def outcome(path, version, expected):
    try:
        fit = pmd.load(path)
    except ValueError as error:
        return "refused" if CLEAR.search(str(error)) else f"unclear: {error!r}"
    except Exception as error:
        return f"raised: {error!r}"
    return "same" if fingerprint(fit, version) == expected else "different"


def run(first_seed, n_cases, folder):
    """The outcomes, counted. Any that is neither "same" nor "refused" is printed with its case."""
    outcomes = Counter()
    path = folder / "damaged.nc"
    for number, kind in enumerate(KINDS):
        originals = {1: FIXTURES / f"{kind}.nc", 2: folder / "whole.nc"}
        pmd.load(originals[1]).save(originals[2], training_rows=kind.startswith("rows"))
        for version, original in originals.items():
            expected = fingerprint(pmd.load(original), version)
            for seed in range(first_seed, first_seed + n_cases):
                rng = np.random.default_rng([seed, number, version])
                damage = DAMAGE[version][seed % len(DAMAGE[version])]
                path.write_bytes(original.read_bytes())
                damage(path, rng)
                faulthandler.dump_traceback_later(SECONDS_FOR_A_CASE, exit=True)
                result = outcome(path, version, expected)
                faulthandler.cancel_dump_traceback_later()
                outcomes[result] += 1
                if result not in ("same", "refused"):
                    print(kind, version, seed, damage.__name__, result, flush=True)
    return outcomes


def test_damage_gives_a_clear_error_or_the_same_fit():
    """In another process, since what is feared is a hang or a crash."""
    result = subprocess.run(
        [sys.executable, __file__, "0", "12"], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr


if __name__ == "__main__":
    faulthandler.enable()
    with TemporaryDirectory() as scratch:
        counts = run(int(sys.argv[1]), int(sys.argv[2]), Path(scratch))
    print(dict(counts))
    sys.exit(not set(counts) <= {"same", "refused"})
