"""The component's entry. The build imports this, and keeps the interpreter as that leaves it."""

import gc
import io
import os
import sys
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from componentize_py_types import Err
from wit_world.exports.upcaster.plugin_v1 import migrations

from .. import _json
from .._call import DROPPED, UNCHANGED, Call
from .._plugin import Plugin, Step
from . import output, places, purity
from .preload import preload

_OUTCOMES = {UNCHANGED: migrations.Outcome_Unchanged(), DROPPED: migrations.Outcome_Dropped()}
_Migrated, _Replaced = migrations.Migrated, migrations.Outcome_Replaced

# An ordinary record allocates far fewer objects, and rewinding frees them all.
_OBJECTS_BETWEEN_COLLECTIONS = 500_000

_printed = output.Printed()
_parameters: Mapping[str, Any] = {}
_steps: dict[int, Step] = {}


@migrations.guest
class Migrations:
    def describe(self) -> str:
        return _manifest

    def prepare(self, parameters: str) -> None:
        global _parameters
        try:
            _parameters = MappingProxyType(_json.loads(parameters.encode()))
            for hook in _plugin._hooks:
                hook(_parameters)
        except BaseException as error:
            raise Err(output.cause(error)) from None
        _printed.text = b""

    def migrate(self, index: int, old: bytes, context: str) -> Any:
        try:
            function, is_json, takes_call = _steps[index]
            record = _json.loads(old) if is_json else old
            if takes_call:
                call = Call(_parameters, context)
                new = function(record, call)
                losses = [output.line(loss) for loss in call.losses]
            else:
                new, losses = function(record), []
            if new is UNCHANGED or new is DROPPED:
                outcome = _OUTCOMES[new]
            elif is_json:
                if new is not None and new is not record:
                    _refuse_by_product(function, old, record, new)
                outcome = _Replaced(_json.dumps(record if new is None else new))
            elif isinstance(new, (bytes, bytearray, memoryview)):
                outcome = _Replaced(bytes(new))
            else:
                kind = type(new).__name__
                raise TypeError(f"the step returned `{kind}`; return bytes, UNCHANGED or DROPPED")
        except BaseException as error:
            raise Err(output.cause(error) + _printed.for_host()) from None
        if _printed.text:
            losses.append(_printed.for_host())
        return _Migrated(outcome, losses)


def _refuse_by_product(function: object, old: bytes, record: object, new: object) -> None:
    """Catches the value of an edit, as in `lambda record: record.pop("old")`."""
    if not isinstance(record, (dict, list)):
        return
    is_lambda = getattr(function, "__name__", "") == "<lambda>"
    if isinstance(new, bool) or (is_lambda and _json.loads(old) != record):
        raise TypeError(
            f"the step returned `{type(new).__name__}`, which would replace the whole record; "
            "to edit it in place, write a `def` that returns nothing"
        )


def _import_plugin() -> Plugin:
    members = vars(__import__("plugin")).values()
    found = {member for member in members if isinstance(member, Plugin)}
    if len(found) != 1:
        raise LookupError(
            f'plugin.py has {len(found)} plugins; give it one, as in `plugin = Plugin("name")`'
        )
    return found.pop()


def _warm_up() -> None:
    """Has the interpreter specialise the path of a call, which it could not keep from a record."""
    _steps[0], _steps[1] = Step(lambda _: None, True, False), Step(lambda *_: None, True, True)
    for turn in range(200):
        Migrations().migrate(turn % 2, b'{"a": [1, 0.5, "b", null], "c": "2000-01"}', "")
        Migrations().migrate(turn % 2, b'{"a": {"b": 0.25}}', "")
    _steps.clear()


sys.set_int_max_str_digits(0)
vars(sys).update(dict.fromkeys(("stdout", "stderr", "__stdout__", "__stderr__"), _printed.stream()))
sys.stdin = io.StringIO()
os.chdir(places.SOURCE)
_warm_up()
purity.guard()
_own_modules = set(sys.modules)
try:
    _plugin = _import_plugin()
    preload(_own_modules)
    _manifest = _plugin.manifest()
except BaseException as error:
    with open(places.REPORT, "wb") as report:
        report.write(_printed.text + output.report(error).encode(errors="backslashreplace"))
    raise
_steps.update(_plugin._steps)
# The build supplies this module, which has deep recursion raise an error before it can trap.
__import__("_interpreter")
purity.seal()
gc.collect()
gc.freeze()
gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
