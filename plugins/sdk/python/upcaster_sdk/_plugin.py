"""Declaring a plugin and its steps, from which the manifest follows."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NotRequired, TypedDict, TypeVar, Unpack

from . import _json
from ._call import Call, Outcome

Version = int | str
Members = Mapping[str, Any]

_Bytes = bytes | bytearray | memoryview | Outcome
_JsonStep = TypeVar("_JsonStep", bound=Callable[[Any], object] | Callable[[Any, Call], object])
_BytesStep = TypeVar(
    "_BytesStep", bound=Callable[[bytes], _Bytes] | Callable[[bytes, Call], _Bytes]
)
_Hook = TypeVar("_Hook", bound=Callable[[Members], object])


class Example(TypedDict):
    """A record and its result, as JSON values or as bytes. Without `new` it is to be dropped."""

    old: Any
    new: NotRequired[Any]


class Options(TypedDict, total=False):
    """A step's members in the manifest, and `file` for its `parameters.file`."""

    domain: str
    summary: str
    notes: str | Sequence[str]
    risks: str | Sequence[str]
    remedy: str
    drops: bool
    context: bool
    examples: Sequence[Example]
    old_size: int
    new_size: int
    zero_check: bool
    old_schema: Members
    new_schema: Members
    file: str
    type: str
    requires_stitcher: bool
    parameters: Members


class Step(NamedTuple):
    function: Callable[..., Any]
    is_json: bool
    takes_call: bool


class Plugin:
    """The steps of one plugin. `plugin.py` holds exactly one, in a global."""

    def __init__(
        self,
        name: str,
        *,
        version: str | None = None,
        domains: Mapping[str, Members] | None = None,
        incompatible: Sequence[Members] = (),
        requires: Sequence[Members] = (),
    ) -> None:
        self._declared: list[Members] = []
        self._steps: dict[int, Step] = {}
        self._hooks: list[Callable[[Members], object]] = []
        self._manifest = {
            "name": name,
            "version": version,
            "domains": domains or {},
            "compatibility": {
                "migration_steps": self._declared,
                "incompatible": incompatible,
                "requires": requires,
            },
        }

    def json(
        self, from_version: Version, to_version: Version, **options: Unpack[Options]
    ) -> Callable[[_JsonStep], _JsonStep]:
        """Declares a step that edits a parsed JSON record in place, or returns a new one."""
        return self._decorator(_members(from_version, to_version, options), is_json=True)

    def binary(
        self, from_version: Version, to_version: Version, **options: Unpack[Options]
    ) -> Callable[[_BytesStep], _BytesStep]:
        """Declares a step from bytes to bytes."""
        return self._decorator(_members(from_version, to_version, options), is_json=False)

    def declare(
        self, from_version: Version, to_version: Version, **options: Unpack[Options]
    ) -> None:
        """Declares a step that the host carries out, by its `type` and `parameters`."""
        if options.get("type", "function") == "function":
            raise TypeError("a step with no function needs a `type`, such as `config_rename`")
        self._declared.append(_members(from_version, to_version, options))

    def prepare(self, hook: _Hook) -> _Hook:
        """Has a function see the parameters before any record. An exception refuses the run."""
        self._hooks.append(hook)
        return hook

    def manifest(self) -> str:
        """The manifest, as JSON."""
        return _json.dumps(self._manifest, "the manifest").decode()

    def _decorator(self, members: Members, *, is_json: bool) -> Callable[[Any], Any]:
        def register(function: Any) -> Any:
            self._steps[len(self._declared)] = Step(function, is_json, _takes_call(function))
            self._declared.append({**members, "splice": "json_decimals"} if is_json else members)
            return function

        return register


def _members(from_version: Version, to_version: Version, options: Options) -> Members:
    members: dict[str, Any] = {"from_version": from_version, "to_version": to_version, **options}
    if "file" in members:
        members["parameters"] = {**members.get("parameters", {}), "file": members.pop("file")}
    members["examples"] = [
        dict(_side(*side) for side in example.items()) for example in options.get("examples", ())
    ]
    return members


def _side(name: str, value: object) -> tuple[str, object]:
    return (f"{name}_hex", value.hex()) if isinstance(value, bytes | bytearray) else (name, value)


def _takes_call(function: Callable[..., Any]) -> bool:
    # A second parameter with a default, such as `scale=100`, is the author's own.
    required = [
        parameter
        for parameter in inspect.signature(function).parameters.values()
        if parameter.default is parameter.empty or parameter.name == "call"
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    ]
    if len(required) > 2:
        raise TypeError("a step takes `(record)` or `(record, call)`")
    return len(required) == 2
