import os
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

import upcaster
from support import PLAYER, piped, player, run_page, run_python


def test_the_tests_import_the_wheel_and_it_has_its_types():
    assert Path(upcaster.__file__).is_relative_to(sys.prefix)
    files = {str(file) for file in metadata.files("upcaster")}
    assert {"upcaster/py.typed", "upcaster/_native.pyi", "upcaster/_native.abi3.so"} <= files
    assert upcaster.__version__ == metadata.version("upcaster")


def test_the_stub_matches_the_module():
    Path("mypy.ini").write_text("[mypy]\n[mypy-pyarrow.*]\nignore_missing_imports = True\n")
    stubtest = ["mypy.stubtest", "--mypy-config-file", "mypy.ini", "upcaster._native"]
    subprocess.run([sys.executable, "-m", *stubtest], check=True)


def test_the_wheel_alone_migrates_and_rolls_back(game):
    venv.create("clean")
    python, wheel = "clean/bin/python", os.environ["UPCASTER_WHEEL"]
    pip = [sys.executable, "-m", "pip", "--python", python]
    subprocess.run([*pip, "install", "--quiet", "--no-index", wheel], check=True)
    docs = "select doc from players order by id"
    old = list(map(player, range(50)))

    run_python("import upcaster; upcaster.Project().migrate(from_=1)", python=python)
    assert [doc for (doc,) in game.execute(docs)] == piped(PLAYER, "player", old, "--from", 1)
    run_python("import upcaster; upcaster.Project().rollback()", python=python)
    assert [doc for (doc,) in game.execute(docs)] == old

    program = """
import upcaster
try:
    upcaster.Project().migrator().upcast_batch("player", 1, [])
except ImportError as error:
    print(*error.__notes__)
"""
    assert "upcaster[arrow]" in run_python(program, python=python)


def test_the_code_in_the_docs_runs(game):
    run_page("python.md")
