"""Turns what would trap, or give every record the same "now" or "random" value, into errors.

All is replaced before the plugin is imported, so that `from time import time` is covered too.
"""

import gc
import os
import posix
import sys
import time
from collections.abc import Callable
from importlib.machinery import PathFinder
from types import BuiltinFunctionType, FrameType, SimpleNamespace
from typing import Any, NoReturn

from . import places

_REMEDY = "use the run's `parameters`, or derive the value from the key in the `context`"
_NO_CLOCK = f"a step has no clock; {_REMEDY}"
_NO_DICE = f"a step has no randomness; {_REMEDY}"
_NO_SYSTEM = (
    "a step cannot reach files or the system; read what it needs at the top of plugin.py, "
    "which runs during the build, or pass it in the run's `parameters`"
)

_PURE_POSIX = ("fspath", "getpid", "strerror", "_path_", "_create_environ", "putenv", "unsetenv")
_SYSTEM_EVENTS = frozenset({"open", "socket.__new__", "sqlite3.connect", "builtins.input"})

_is_sealed = False


class _Guarded:
    """A built-in function that is refused at times. Like one, it never binds as a method."""

    def __init__(self, function: Callable[..., Any], check: Callable[..., None]) -> None:
        self._function, self._check = function, check
        self.__name__ = function.__name__

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        self._check(*arguments)
        return self._function(*arguments, **named)


def _refuse_unless_library_loads(message: str) -> None:
    """Libraries note the time as they load. The author's own code would freeze the build's."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    if _is_sealed or not frame or places.is_authors(frame.f_code.co_filename):
        raise RuntimeError(message)


def _check_clock(*_: object) -> None:
    _refuse_unless_library_loads(_NO_CLOCK)


def _check_dice(*_: object) -> None:
    _refuse_unless_library_loads(_NO_DICE)


def _check_system(*_: object) -> None:
    if _is_sealed:
        raise RuntimeError(_NO_SYSTEM)


def _guard(module: object, name: str, check: Callable[..., None]) -> None:
    if hasattr(module, name):
        setattr(module, name, _Guarded(getattr(module, name), check))


def _guard_system() -> None:
    for name, function in list(vars(posix).items()):
        if isinstance(function, BuiltinFunctionType) and not name.startswith(_PURE_POSIX):
            for module in (posix, os):
                _guard(module, name, _check_dice if "random" in name else _check_system)


def _guard_clocks() -> None:
    for name in ("time", "time_ns", "clock_gettime", "clock_gettime_ns", "sleep"):
        _guard(time, name, _check_clock)

    def unless_given(place: int) -> Callable[..., None]:
        return lambda *given: _check_clock() if given[place:] in ((), (None,)) else None

    for name in ("gmtime", "localtime", "ctime", "asctime", "strftime"):
        _guard(time, name, unless_given(1 if name == "strftime" else 0))
    # These only measure spans, and none passes.
    for name in ("monotonic", "perf_counter", "process_time", "thread_time"):
        setattr(time, name, _Guarded(float, lambda: None))
        setattr(time, f"{name}_ns", _Guarded(int, lambda: None))

    import datetime
    import logging

    # A subclass would not be the type of what `datetime` returns, so the types themselves change.
    for kind, names in ((datetime.date, ["today"]), (datetime.datetime, ["now", "utcnow"])):
        members = gc.get_referents(vars(kind))[0]
        for name in names:
            members[name] = classmethod(_Guarded(members[name], _check_clock))
    sys._clear_internal_caches()
    vars(logging).update(time=SimpleNamespace(**{**vars(time), "time_ns": int}), _startTime=0)


def _guard_generators() -> None:
    """A generator refuses to draw until it is given a seed or a state."""
    import random

    seed, setstate = random.Random.seed, random.Random.setstate
    draws = ("random", "getrandbits")

    def refuse(*_: object) -> NoReturn:
        raise RuntimeError(_NO_DICE)

    def allow(generator: random.Random) -> None:
        for name in draws:
            vars(generator).pop(name, None)

    def guarded_seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        if a is None:
            vars(self).update(dict.fromkeys(draws, refuse))
        else:
            seed(self, a, version)
            allow(self)

    def guarded_setstate(self: random.Random, state: Any) -> None:
        setstate(self, state)
        allow(self)

    random.Random.seed = guarded_seed  # type: ignore[method-assign]
    random.Random.setstate = guarded_setstate  # type: ignore[method-assign]
    default = vars(random)["_inst"]
    vars(random).update(
        seed=default.seed,
        setstate=default.setstate,
        random=lambda: default.random(),
        getrandbits=lambda bits: default.getrandbits(bits),
        _urandom=os.urandom,
    )
    default.seed()


def guard() -> None:
    """Call before the plugin is imported."""
    _guard_system()
    _guard_clocks()
    _guard_generators()


def seal() -> None:
    """Call when the build has read its last file."""
    global _is_sealed
    import linecache

    # `os.path.relpath` asks for it.
    os.getcwd = lambda: "/"
    # Warnings and tracebacks would look for their source lines.
    vars(linecache).update(updatecache=lambda *_: [], checkcache=lambda *_: None)
    sys.addaudithook(lambda event, _: _check_system() if event in _SYSTEM_EVENTS else None)
    sys.meta_path.remove(PathFinder)
    _is_sealed = True
