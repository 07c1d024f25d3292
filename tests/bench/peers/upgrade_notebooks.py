"""Upgrades the notebooks in a folder, in place, as a user of nbformat would."""

import sys
from pathlib import Path

import nbformat

for path in Path(sys.argv[1]).rglob("*.ipynb"):
    nbformat.write(nbformat.read(path, as_version=4), path)
