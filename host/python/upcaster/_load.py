"""Turns the library's JSON into the classes that describe it."""

import functools
import typing
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from types import NoneType, UnionType
from typing import Any

hints = functools.cache(typing.get_type_hints)


def load(kind: Any, value: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if value is None:
        return None
    if origin is UnionType:
        choices = [choice for choice in arguments if choice is not NoneType]
        return load(choices[0], value) if len(choices) == 1 else value
    if origin is list:
        return [load(arguments[0], item) for item in value]
    if origin is tuple:
        return tuple(map(load, arguments, value))
    if kind is Path:
        return Path(value)
    if kind is datetime:
        return datetime.fromisoformat(value)
    if hasattr(kind, "_load"):
        return kind._load(value)
    if hasattr(kind, "__dataclass_fields__"):
        return kind(**members(kind, value))
    return value


def members(kind: type, value: Mapping[str, Any]) -> dict[str, Any]:
    """The annotated attributes that `value` has. `from` is a keyword, so `from_` stands for it."""
    return {
        name: load(hint, value[name.rstrip("_")])
        for name, hint in hints(kind).items()
        if name.rstrip("_") in value
    }
