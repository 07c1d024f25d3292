"""JSON that keeps every value exact. The host restores order, layout and spelling."""

import json
import math
import re
from _json import encode_basestring, make_encoder
from decimal import Decimal
from itertools import accumulate
from typing import Any, NoReturn

_DEEPEST = 512
_BRACKET_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(byte for byte in range(256) if byte not in b"[{]}")
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')
_NEGATIVE_ZERO = re.compile(r"-0(?![0-9.eE])")


class NotJson(ValueError):
    """A record or a result has no JSON value."""


class _WrittenFloat(float):
    """A number that a float may not hold. It is written as it was read, unless computed with."""

    text: str

    def __repr__(self) -> str:
        return self.text


class _NegativeZero(int):
    def __repr__(self) -> str:
        return "-0"


# Set once there is a number that the fast encoder would round. Every call starts with it rewound.
_has_written_numbers = False


def _read_float(text: str) -> float:
    global _has_written_numbers
    number = float(text)
    # Within the normal range, fifteen digits always survive.
    if (len(text) <= 16 and 1e-300 < abs(number) < 1e300) or repr(number) == text:
        return number
    _has_written_numbers = True
    written = _WrittenFloat(number)
    written.text = text
    return written


def _read_int(text: str) -> int:
    global _has_written_numbers
    if text != "-0":
        return int(text)
    _has_written_numbers = True
    return _NegativeZero()


def _refuse(value: object) -> NoReturn:
    raise ValueError(f"{value} is not a JSON value")


def _give_up(_: object) -> NoReturn:
    raise TypeError


_decode = json.JSONDecoder(parse_float=_read_float, parse_constant=_refuse).decode
_decode_zeros = json.JSONDecoder(
    parse_float=_read_float, parse_int=_read_int, parse_constant=_refuse
).decode
# `json.dumps` would build one of these for every record.
_encode = make_encoder({}, _give_up, encode_basestring, None, ":", ",", False, False, False)


def _depth(data: bytes) -> int:
    steps = memoryview(data.translate(_BRACKET_STEPS, _NOT_BRACKETS)).cast("b")
    return max(accumulate(steps), default=0)


def loads(data: bytes) -> Any:
    # The parser would overflow the machine's stack. Most records are cleared by the cheaper tests.
    if (
        len(data) > _DEEPEST
        and _depth(data) > _DEEPEST
        and _depth(_STRING.sub(b"", data)) > _DEEPEST
    ):
        raise NotJson(f"the record is nested more than {_DEEPEST} deep")
    try:
        text = data.decode()
        return _decode_zeros(text) if _NEGATIVE_ZERO.search(text) else _decode(text)
    except ValueError as error:
        raise NotJson(f"the record is not JSON: {error}") from None


def dumps(value: object, subject: str = "the result") -> bytes:
    try:
        text = _exact(value) if _has_written_numbers else _fast(value)
    except _Unwritable as error:
        what, *path = error.args
        pointer = "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in path)
        raise NotJson(
            f"{subject} has {what} at `{pointer or '/'}`, which JSON cannot hold; convert it"
        ) from None
    except RecursionError:
        raise NotJson(f"{subject} contains itself, or is nested too deeply") from None
    # Only a lone surrogate needs the handler, and gets its JSON escape from it.
    return text.encode("utf-8", "backslashreplace")


class _Unwritable(Exception):
    """Its arguments are a description of the value, and then the keys that lead to it."""


def _fast(value: object) -> str:
    try:
        return "".join(_encode(value, 0))
    except (TypeError, ValueError):
        return _exact(value)


def _exact(value: object) -> str:
    if isinstance(value, (_WrittenFloat, _NegativeZero)):
        return repr(value)
    if isinstance(value, (dict, list, tuple)):
        is_object, parts = isinstance(value, dict), []
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            try:
                parts.append(f"{_name(key)}:{_exact(item)}" if is_object else _exact(item))
            except _Unwritable as error:
                raise _Unwritable(error.args[0], key, *error.args[1:]) from None
        return ("{%s}" if is_object else "[%s]") % ",".join(parts)
    if isinstance(value, Decimal) and value.is_finite():
        return str(value)
    if isinstance(value, Decimal) or (isinstance(value, float) and not math.isfinite(value)):
        raise _Unwritable(str(value))
    if value is None or isinstance(value, (str, int, float)):
        return "".join(_encode(value, 0))
    raise _Unwritable(f"a value of type `{type(value).__name__}`")


def _name(key: object) -> str:
    """As the `json` module does, this makes a string of a number."""
    if key is None or isinstance(key, (str, int, float)):
        return encode_basestring(key if isinstance(key, str) else _exact(key))
    raise _Unwritable(f"a key of type `{type(key).__name__}`")
