"""Where the versions of records come from."""

import json
from dataclasses import dataclass
from typing import TypeAlias

Version: TypeAlias = int | str
"""A generation such as `3`, or a semantic version such as `"1.4.0"`."""


@dataclass(frozen=True)
class Field:
    """In each JSON record, at a JSON Pointer such as `/version`."""

    pointer: str
    missing: Version | None = None
    """The version of records that lack the member. Without this, they fail."""


@dataclass(frozen=True)
class Column:
    """In another column of each row of a Spark DataFrame."""

    name: str
    missing: Version | None = None
    """The version of rows where that is null. Without this, they fail."""


@dataclass(frozen=True)
class Header:
    """In each binary record, as an integer of a type such as `u8`, `u16be` or `u32le`."""

    offset: int
    type: str


@dataclass(frozen=True)
class Envelope:
    """In an object with these two members, around each record and each nested value."""

    version: str
    value: str


@dataclass(frozen=True)
class Tag:
    """In this member of any object at any depth, as `"Domain.N"`."""

    member: str


InRecord: TypeAlias = Field | Header | Envelope | Tag


def text(version: Version | None) -> str | None:
    """The library reads it, and refuses what is no version."""
    return None if version is None else str(version)


def origin_json(version: Version | InRecord | Column) -> str:
    if not isinstance(version, InRecord | Column):
        return json.dumps({"All": str(version)})
    members = dict(vars(version))
    if isinstance(version, Field | Column):
        members["missing"] = text(version.missing)
    return json.dumps({type(version).__name__: members})
