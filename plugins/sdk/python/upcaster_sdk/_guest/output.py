"""What the author gets to read: printed text and exceptions."""

import io
import traceback

from .._json import NotJson
from . import places

_PRINTED_LENGTH = 4000


class Printed(io.RawIOBase):
    """The start of all that was written to standard output and error."""

    name = "<stdout>"
    text = b""

    def writable(self) -> bool:
        return True

    def write(self, data: bytes, /) -> int:  # type: ignore[override]
        self.text += data[: _PRINTED_LENGTH - len(self.text)]
        return len(data)

    def stream(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self, "utf-8", "backslashreplace", write_through=True)

    def for_host(self) -> str:
        """The host tells printed text by the NUL before it."""
        return "\0" + self.text.decode(errors="replace") if self.text else ""


def line(text: str) -> str:
    """Makes one line that the contract can carry."""
    return (
        " ".join(text.replace("\0", "\\0").splitlines()).encode(errors="backslashreplace").decode()
    )


def cause(error: BaseException) -> str:
    """An exception in one line, with the author's innermost place."""
    if isinstance(error, NotJson):
        return line(str(error))
    try:
        text = f"{type(error).__name__}: {error}".removesuffix(": ")
    except Exception:
        text = type(error).__name__
    if isinstance(error, ImportError):
        text += "; import it at the top of plugin.py, so that it is built in"
    place = ""
    for frame, number in traceback.walk_tb(error.__traceback__):
        if places.is_authors(path := frame.f_code.co_filename):
            place = f"{path.removeprefix(places.SOURCE)}:{number}: "
    return line(place + text)


def report(error: BaseException) -> str:
    """An exception in full, without the frames of the SDK and of the import system."""
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [
        frame for frame in summary.stack if not frame.filename.startswith((places.SDK, "<frozen"))
    ]
    text = "".join(summary.format())
    if isinstance(error, ModuleNotFoundError):
        text += "If it is a package from PyPI, name it in requirements.txt.\n"
    for mount in (places.SOURCE, places.PACKAGES, "/python/"):
        text = text.replace(f'File "{mount}', 'File "')
    return text
