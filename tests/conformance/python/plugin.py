import random
import struct
import uuid
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from slugify import slugify

import quirks
from upcaster_sdk import DROPPED, UNCHANGED, Call, Outcome, Plugin

plugin = Plugin("python", version="1.0.0", domains={"python-ids": {"current": 3}})

calls = 0
kept: list[bytes] = []


@plugin.json(1, 2, drops=True, context=True)
def obey(record: dict[str, Any], call: Call) -> Outcome | None:
    global calls
    match record["do"]:
        case "rename":
            record["b"] = record.pop("a")
        case "add":
            record["id"] += 1
        case "keep":
            return UNCHANGED
        case "drop":
            return DROPPED
        case "lose":
            call.report_loss("lost a thing")
        case "print":
            print("hello")
        case "context":
            record["key"] = call.key
            record["from"] = call.from_version
        case "parameters":
            record["tenant"] = call.parameters["tenant"]
        case "count":
            calls += 1
            record["calls"] = calls
        case "leak":
            kept.append(b"x" * (64 << 10))
        case "package":
            record["slug"] = slugify("Hello World")
        case "error":
            raise ValueError("asked to fail")
        case "crash":
            record["absent"] += 1  # crashes here
        case "clock":
            record["at"] = datetime.now().isoformat()
        case "random":
            record["roll"] = random.random()
    return None


@plugin.binary(1, 2, domain="python-stats", old_size=8, new_size=12)
def widen(old: bytes) -> bytes:
    health, mana = struct.unpack("<ii", old)
    return struct.pack("<fii", health / 100, mana, 0)


@plugin.json(1, 2, domain="player-python")
def health_to_ratio(record: dict[str, Any]) -> None:
    record["health"] /= 100
    record["shield"] = 0


@plugin.json(2, 3, domain="relay")
def relay(record: dict[str, Any]) -> None:
    record["via"].append("python")


@plugin.json(1, 2, domain="python-ids", context=True)
def add_id(record: dict[str, Any], call: Call) -> None:
    record["id"] = str(uuid.uuid5(uuid.NAMESPACE_URL, f"players/{call.key}"))


plugin.declare(
    2,
    3,
    domain="python-ids",
    type="json_patch",
    parameters={"patch": [{"op": "move", "from": "/id", "path": "/uuid"}]},
)


@plugin.prepare
def check(parameters: Mapping[str, Any]) -> None:
    if parameters.get("tenant") == "":
        raise ValueError("the tenant is empty")


plugin.json(1, 2, domain="python-quirks")(quirks.evaluate)
plugin.binary(1, 2, domain="python-echo", examples=[{"old": b"\xff", "new": b"\xff"}])(quirks.echo)
plugin.json(1, 2, domain="python-lambda")(lambda record: record.pop("old", None) or {**record})
