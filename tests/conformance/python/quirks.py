"""Lets a test try any Python within a step, with no build of its own."""

from datetime import datetime
from random import random
from time import time
from typing import Any

TAKEN_EARLY = {"now": datetime.now, "random": random, "time": time}

with open("requirements.txt") as file:
    READ_EARLY = file.readline()


def evaluate(record: dict[str, Any]) -> Any:
    scope = {**globals(), "record": record}
    exec(record["code"], scope)
    return scope.get("result")


def echo(old: bytes) -> Any:
    return old or None


def imports_late() -> str:
    from fractions import Fraction
    from xml.dom.minidom import parseString

    import slugify.__main__

    return (
        f"{Fraction(2, 4)} {slugify.__main__.__name__} {parseString('<a/>').childNodes[0].nodeName}"
    )


# The same as `lazy import`, which older Pythons cannot parse.
__lazy_modules__ = ["colorsys"]
import colorsys  # noqa: E402


def imports_lazily() -> tuple[float, float, float]:
    return colorsys.rgb_to_hsv(1.0, 1.0, 1.0)
