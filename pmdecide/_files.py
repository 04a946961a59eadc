"""Writing a file so that an interruption leaves the old one whole."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import copymode
from tempfile import TemporaryDirectory

_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
_SCRATCH_NAME = "draft"


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A scratch path that takes the place, and the permissions, of `path` if the block succeeds."""
    target = Path(path).expanduser().resolve()
    _refuse_to_replace(target)
    try:
        with TemporaryDirectory(prefix=".", dir=target.parent) as folder:
            scratch = Path(folder, _SCRATCH_NAME)
            yield scratch
            if target.is_file():
                copymode(target, scratch)
            scratch.replace(target)
    except OSError as error:
        is_of_another_file = not str(error.filename or target).startswith(str(target.parent))
        if error.errno is None or is_of_another_file:
            raise
        # The system's own message would name the scratch path, which the user has never heard of.
        raise OSError(error.errno, os.strerror(error.errno), str(target)) from None


def _refuse_to_replace(target: Path) -> None:
    """Moving a file asks only for the right to its folder, so the system would not protect the old one."""
    shown = repr(str(target))
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"There is no folder {str(target.parent)!r} to write {target.name!r} in. Create it."
        )
    if not target.exists():
        return
    if target.is_dir():
        raise IsADirectoryError(f"{shown} is a folder. Name a file in it.")
    if not target.is_file():
        raise FileExistsError(f"{shown} is a device or a pipe. Name an ordinary file.")
    # An administrator has access to every file, so the mode is read too.
    if not (target.stat().st_mode & _WRITABLE and os.access(target, os.W_OK)):
        raise PermissionError(
            errno.EACCES, f"{shown} is write-protected. Name another file, or make it writable"
        )
