"""Saved fits and reports respect what is already at their path, and their errors name that path."""

import errno
import os

import pandas as pd
import pytest
from helpers import fish

import pmdecide as pmd
from pmdecide._files import replacing


@pytest.fixture(params=["save", "report"])
def write(request):
    if request.param == "save":
        return pmd.fit(fish(), "kind", pmd.Gaussian(), draws=5).save
    return pmd.decide(pd.DataFrame({"well": [0.95, 0.2], "ill": [0.05, 0.8]})).report


def test_a_write_protected_file_stays(write, tmp_path):
    path = tmp_path / "precious"
    path.write_text("old")
    path.chmod(0o444)
    (tmp_path / "link").symlink_to(path)
    for name in (path, tmp_path / "link"):
        with pytest.raises(PermissionError, match="precious' is write-protected"):
            write(name)
    assert path.read_text() == "old" and len(list(tmp_path.iterdir())) == 2


def test_only_an_ordinary_file_is_replaced(write, tmp_path):
    with pytest.raises(IsADirectoryError, match="is a folder"):
        write(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(FileExistsError, match="pipe"):
        write(tmp_path / "pipe")


def test_the_systems_errors_name_the_users_path(tmp_path):
    with pytest.raises(OSError, match="No space") as raised, replacing(tmp_path / "fit.nc") as scratch:
        raise OSError(errno.ENOSPC, f"Unable to write {scratch}", str(scratch))
    assert str(raised.value).endswith(repr(str(tmp_path / "fit.nc")))
    assert not list(tmp_path.iterdir())
