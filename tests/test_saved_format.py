"""Saved files are the netCDF that docs/saving.md describes."""

import json
import re
from pathlib import Path

import arviz as az
import h5netcdf
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import fish, with_gaps

import pmdecide as pmd
from pmdecide._models.stored import Group
from pmdecide._storage import netcdf

TESTS = Path(__file__).parent
MANUAL = (TESTS.parent / "docs" / "saving.md").read_text("utf-8")
# Between them, these fits have every group and variable.
KINDS = ["auto", "missing-shared", "spherical", "stated-prior", "text-only", "pymc-priors", "nuts-conjugate"]
KINDS_WITH_ROWS = ["rows", "rows-outlier", "student-t"]
# Observed rows weigh what they count, so of the two groups of moments only the completed one has a mass.
NEVER_NEEDED = {("MODEL/statistics/observed", "mass")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    for kind in KINDS + KINDS_WITH_ROWS:
        fit = pmd.load(TESTS / "fixtures" / "version-1" / f"{kind}.nc")
        fit.save(folder / f"{kind}.nc", training_rows=kind in KINDS_WITH_ROWS)
    pmd.fit(with_gaps(fish(), 0.25), "kind", pmd.Gaussian(), draws=5).save(folder / "much-missing.nc")
    grouped = pmd.fit(fish(), "kind", pmd.Gaussian(), groups=np.arange(73) // 3, draws=5)
    grouped.save(folder / "groups.nc", training_rows=True)
    recurring = fish(sizes={"pike": 150, "carp": 150}).assign(weight=np.geomspace(1, 100, 300))
    recurring.iloc[:5, 0] = 1e4
    rare = fish().assign(lake=["north"] * 40 + ["south"] * 32 + ["pond"], depth=[1] + [0] * 72)
    pmd.fit(rare, "kind", draws=5).save(folder / "withheld.nc", training_rows=True)
    pmd.fit(rare.drop(columns="depth"), "kind", pmd.Gaussian(), draws=5).save(folder / "pooled.nc")
    rings = np.random.default_rng(0).normal(size=(300, 2))
    pmd.fit(rings, np.sin(4 * np.hypot(*rings.T)) > 0, draws=5).save(folder / "kernel.nc")
    with pytest.warns(pmd.DataWarning, match="recur"):
        pmd.fit(recurring, "kind", draws=5).save(folder / "outliers.nc")
    pmd.fit(fish(), "kind", pmd.Mixture(2), draws=5).save(folder / "mixture.nc", training_rows=True)
    learned = pmd.fit(fish(), "kind", pmd.Gaussian(), unlabelled=fish().drop(columns="kind"), draws=5)
    learned.save(folder / "unlabelled.nc", training_rows=True)
    return folder


@pytest.fixture(scope="module")
def groups(folder):
    """Every group under /fit of every file, by its name in the manual."""
    groups = []
    for path in folder.iterdir():
        for node in xr.load_datatree(path)["fit"].subtree:
            name = re.sub(r"/fit/model(/member_\d+)*", "MODEL", node.path)
            groups.append((re.sub(r"MODEL/mode_\d+", "MODE", name), node))
    return groups


def table(heading):
    """The cells of each row of the table under `heading`."""
    section = MANUAL.split(f"### {heading}\n")[1].split("\n#")[0]
    lines = [line for line in section.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[2:]]


def names(cell):
    return re.findall(r"`(.+?)`", cell)


def test_groups_and_settings_are_those_of_the_manual(groups):
    rows = [(group, settings) for cell, _, settings in table("Groups") for group in names(cell)]
    assert {name for name, _ in groups} == {group for group, _ in rows}
    documented = {(group, setting) for group, settings in rows for setting in names(settings)}
    saved = {
        (name, setting) for name, node in groups for setting in json.loads(node.attrs.get("settings", "{}"))
    }
    assert saved == documented


def test_variables_are_those_of_the_manual(groups):
    documented = {}
    group_names = []
    for group_cell, variable_cell, dims, _ in table("Variables"):
        group_names = names(group_cell) or group_names
        for group in group_names:
            documented |= {(group, variable): dims.split(", ") for variable in names(variable_cell)}
    saved = set()
    for name, node in groups:
        for variable, values in node.data_vars.items():
            saved.add((name, variable))
            listed = documented[name, variable]
            expected = [dim.strip("[]") for dim in listed if dim[0] != "[" or dim[1:-1] in values.dims]
            assert list(values.dims) == expected, (name, variable)
    assert saved == set(documented) - NEVER_NEEDED


def test_dimensions_are_those_of_the_manual(groups):
    documented = {(dim, labels != "None") for cell, labels in table("Dimensions") for dim in names(cell)}
    assert {(dim, dim in node.coords) for _, node in groups for dim in node.dims} == documented


def test_the_root_is_that_of_the_manual(folder):
    with xr.open_datatree(folder / "student-t.nc") as tree:
        assert tree.attrs == {"pmdecide_format": 2, "pmdecide_version": pmd.__version__}
        assert list(tree.data_vars) == ["checksum"]
        assert list(tree.children) == ["posterior", "sample_stats", "fit"]


def test_other_programs_see_the_labels(folder):
    path = folder / "stated-prior.nc"
    for open_tree in (xr.open_datatree, az.from_netcdf):
        with open_tree(path) as tree:
            assert tree["fit/model/prior"]["mean"].sel({"class": "carp", "feature": "x2"}) == 30
            assert tree["fit/summary"]["level_counts"].sel(level="lake=größe").sum() > 0
    with h5netcdf.File(path, "r", decode_vlen_strings=True) as file:
        assert file["fit/model/posterior/scale"].dimensions == ("class", "feature", "feature_bis")
        assert file["fit/class"][:].tolist() == ["bream", "carp", "pike"]
    with az.from_netcdf(folder / "nuts-conjugate.nc") as tree:
        fit = pmd.load(folder / "nuts-conjugate.nc")
        assert tree["posterior"].to_dataset().identical(fit.idata["posterior"].to_dataset())
        assert tree["sample_stats"]["diverging"].dtype == bool


def test_whatever_a_sampler_returns_is_kept(tmp_path):
    coords = {
        "day": pd.date_range("2020", periods=2),
        "lag": pd.to_timedelta([1, 2], "h"),
        "treated": [True, False],
        "größe": ["", "ü"],
    }
    variables = {
        "effect": (tuple(coords), np.arange(16, dtype=np.float32).reshape(2, 2, 2, 2)),
        "site::sd": (("unlabelled",), np.array([np.nan, np.inf, 1.0])),
        "diverging": ((), np.True_),
        "message": (("unlabelled",), np.array([None, "too far", None], object)),
    }
    dataset = xr.Dataset(variables, coords, {"time": 1.5, "tune": 500, "by": "", "dims": ["chain", "draw"]})
    path = tmp_path / "draws.nc"
    netcdf.write(Group(children={"posterior": Group.from_xarray(dataset)}), path)
    with h5py.File(path) as file:
        xr.testing.assert_identical(netcdf.read(file).children["posterior"].to_xarray(), dataset)
    xr.testing.assert_equal(xr.load_dataset(path, group="posterior"), dataset)
