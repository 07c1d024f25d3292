"""Loads during the build what Python would load on first use, when there are no files any more."""

import ast
import contextlib
import encodings
import importlib
import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from types import LazyImportType, ModuleType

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


def preload(own: set[str]) -> None:
    """`own` names the modules that were loaded before the plugin."""
    codecs = [name.removesuffix(".py") for name in sorted(os.listdir(encodings.__path__[0]))]
    for name in (*_IMPORTED_LATE, *(f"encodings.{name}" for name in codecs if name[0] != "_")):
        _attempt(name)
    plain = own | {name for name in sys.modules if name.startswith("encodings.")}
    seen: set[str] = set()
    while names := sorted(sys.modules.keys() - seen):
        seen.update(names)
        for name in names:
            if isinstance(module := sys.modules.get(name), ModuleType):
                _resolve_lazy_imports(module)
                if name not in plain:
                    _preload_for(module)


def _resolve_lazy_imports(module: ModuleType) -> None:
    for name, value in list(vars(module).items()):
        if type(value) is LazyImportType:
            with contextlib.suppress(Exception, SystemExit):
                getattr(module, name)


def _preload_for(module: ModuleType) -> None:
    path = vars(module).get("__file__") or ""
    # The standard library's functions also import debuggers and tests, so each of its packages
    # gets only its own parts.
    is_standard = not path.startswith((places.SOURCE, places.PACKAGES))
    has_source = path.endswith(".py") and os.path.isfile(path)
    if not has_source or (is_standard and not module.__package__):
        return
    within = module.__name__.split(".")[0] if is_standard else ""
    for node in _within_functions(ast.parse(Path(path).read_bytes())):
        match node:
            case ast.Import(names):
                for alias in names:
                    if alias.name.startswith(within):
                        _attempt(alias.name)
            case ast.ImportFrom(name, names, level) if level or str(name).startswith(within):
                with contextlib.suppress(Exception, SystemExit):
                    members = [alias.name for alias in names]
                    __import__(name or "", vars(module), None, members, level)
            # These two cache what they compile, but no cache outlasts a record.
            case ast.Call(
                ast.Attribute(ast.Name("re"), use), [ast.Constant(str(pattern)), *rest]
            ) if _PATTERN_USES.get(use) == 1 + len(rest):
                with contextlib.suppress(re.error):
                    re.compile(pattern)
            case ast.Call(ast.Attribute(_, "strptime"), [_, ast.Constant(str(form))]):
                with contextlib.suppress(ValueError, re.error):
                    time.strptime("", form)


def _within_functions(tree: ast.AST) -> Iterator[ast.AST]:
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from ast.walk(node)


def _attempt(name: str) -> None:
    """An import that fails may be optional, or never be reached."""
    with contextlib.suppress(Exception, SystemExit):
        importlib.import_module(name)
