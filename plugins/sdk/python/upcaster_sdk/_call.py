"""What a step is given besides its record, and what it may return in place of one."""

import enum
import json
from collections.abc import Mapping
from typing import Any, Final


class Outcome(enum.Enum):
    """A result that is no new record."""

    UNCHANGED = enum.auto()
    DROPPED = enum.auto()


UNCHANGED: Final = Outcome.UNCHANGED
"""The record stays as it was stored, whatever the step did to its copy."""

DROPPED: Final = Outcome.DROPPED
"""The record is deleted. The step must declare `drops=True`."""


class Call:
    """A step's optional second argument."""

    __slots__ = ("_context", "losses", "parameters")

    def __init__(self, parameters: Mapping[str, Any], context: str = "") -> None:
        self.parameters = parameters
        """The run's parameters."""
        self.losses: list[str] = []
        self._context = context

    @property
    def key(self) -> str:
        """The record's key in its store. The step must declare `context=True`."""
        key: str = self._from_context("key")
        return key

    @property
    def from_version(self) -> int | str:
        """The version that this hop starts from. The step must declare `context=True`."""
        version: int | str = self._from_context("from_version")
        return version

    def report_loss(self, message: str) -> None:
        """Says that a value was lost, or replaced by a guess."""
        self.losses.append(str(message))

    def _from_context(self, name: str) -> Any:
        if not self._context:
            raise RuntimeError(f"the step is not told its `{name}`; declare it with `context=True`")
        return json.loads(self._context)[name]
