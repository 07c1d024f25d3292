"""Write upcaster steps as Python functions."""

from ._call import DROPPED, UNCHANGED, Call, Outcome
from ._plugin import Example, Plugin

__all__ = ["DROPPED", "UNCHANGED", "Call", "Example", "Outcome", "Plugin"]
