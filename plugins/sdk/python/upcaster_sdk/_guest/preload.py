"""Loads during the build what Python would load on first use, when there are no files any more."""

import ast
import contextlib
import encodings
import importlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from . import places

# What everyday functions of the standard library import when they are called.
_IMPORTED_LATE = (
    *("_pylong", "_strptime", "base64", "copy", "difflib", "hashlib", "heapq", "locale"),
    *("pprint", "string", "struct", "textwrap", "unicodedata", "warnings"),
)
# How many arguments each function of `re` takes before its flags.
_PATTERN_USES = {"sub": 3, "subn": 3, "compile": 1} | dict.fromkeys(
    ("match", "fullmatch", "search", "split", "findall", "finditer"), 2
)


def preload() -> None:
    codecs = [name.removesuffix(".py") for name in sorted(os.listdir(encodings.__path__[0]))]
    for name in (*_IMPORTED_LATE, *(f"encodings.{name}" for name in codecs if name[0] != "_")):
        _attempt(name)
    seen: set[str] = set()
    while names := sorted(sys.modules.keys() - seen):
        seen.update(names)
        for module in (sys.modules.get(name) for name in names):
            if isinstance(module, ModuleType):
                _preload_for(module)


def _preload_for(module: ModuleType) -> None:
    path = vars(module).get("__file__") or ""
    if not path.endswith(".py") or not (
        places.is_authors(path) or path.startswith(places.PACKAGES)
    ):
        return
    for node in _within_functions(ast.parse(Path(path).read_bytes())):
        match node:
            case ast.Import(names):
                for alias in names:
                    _attempt(alias.name)
            case ast.ImportFrom(name, names, level):
                with contextlib.suppress(Exception, SystemExit):
                    members = [alias.name for alias in names]
                    __import__(name or "", vars(module), None, members, level)
            # `re` caches what it compiles, but no cache outlasts a record.
            case ast.Call(
                ast.Attribute(ast.Name("re"), use), [ast.Constant(str(pattern)), *rest]
            ) if _PATTERN_USES.get(use) == 1 + len(rest):
                with contextlib.suppress(re.error):
                    re.compile(pattern)


def _within_functions(tree: ast.AST) -> Iterator[ast.AST]:
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from ast.walk(node)


def _attempt(name: str) -> None:
    """An import that fails may be optional, or never be reached."""
    with contextlib.suppress(Exception, SystemExit):
        importlib.import_module(name)
