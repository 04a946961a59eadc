"""Every figure on the performance page, one benchmark after another: `python tests/benchmarks/run_all.py`."""

import os
import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

COMMANDS = [
    "speed.py",
    "growth.py",
    "everything.py",
    "cluster.py",
    "sampling.py iris wine correlated",
    "quality.py",
    "strongest.py tables",
    "strongest.py rows",
    "gaussian_data.py",
    "unlabelled.py",
    "honesty.py",
    "promises.py",
    "questions.py",
    "service.py",
    "limits.py",
]

if __name__ == "__main__":
    packages = ", ".join(
        f"{name} {version(name)}" for name in ("numpy", "numba", "pymc", "nutpie", "scikit-learn")
    )
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}, {packages}")
    for script, *arguments in map(str.split, COMMANDS):
        print(f"\n## {script}\n", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(script), *arguments], check=True)
