"""What plugins run under."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from ._errors import UsageError
from ._versions import text

StrPath: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Limits:
    """What one record may use. A size is a number of bytes, or text such as `"64 MiB"`.

    `None` is the default: 10 seconds for each step, records of 64 MiB, and 1 GiB of memory.
    """

    record_seconds: float | None = None
    record_bytes: int | str | None = None
    memory: int | str | None = None


def settings_json(
    parameters: Mapping[str, Any] | None,
    cache: StrPath | bool,
    jobs: int | None,
    limits: Limits | None,
) -> str:
    if jobs is not None and jobs < 1:
        raise UsageError(f"`jobs` is {jobs}; give 1 or more, or None for one on each core")
    settings = {
        "parameters": dict(parameters or {}),
        "cache": cache is True if isinstance(cache, bool | None) else absolute(cache),
        "jobs": jobs,
        "limits": limits
        and {
            "record_seconds": limits.record_seconds,
            "record_bytes": text(limits.record_bytes),
            "memory": text(limits.memory),
        },
    }
    try:
        written = json.dumps(settings, allow_nan=False)
        json.loads(written, parse_int=_check_size)
        return written
    except (TypeError, ValueError) as cause:
        raise UsageError(f"parameters and limits must be JSON values: {cause}") from None


def _check_size(digits: str) -> None:
    """The library would round a larger one."""
    if not -(2**63) <= int(digits) < 2**64:
        raise ValueError(f"{digits} needs more than 64 bits; give it as a string")


def absolute(path: StrPath) -> str:
    """Unlike `os.path.abspath`, this leaves `..` to follow symbolic links."""
    return os.path.join(os.getcwd(), path) if not os.path.isabs(path) else os.fspath(path)
