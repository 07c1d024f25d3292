from typing import Any

from upcaster_sdk import Plugin

plugin = Plugin("PLUGIN_NAME")


@plugin.json(
    from_version=1,
    to_version=2,
    summary="health becomes a ratio, and there is a shield",
    examples=[{"old": {"health": 75}, "new": {"health": 0.75, "shield": 0}}],
)
def health_to_ratio(record: dict[str, Any]) -> None:
    record["health"] /= 100
    record["shield"] = 0
