"""What the tests share. They run against the installed wheel, with real plugins."""

import json
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]
PLAYER = ROOT / "target/plugins/player.wasm"
PROBE = ROOT / "target/plugins/fixtures/probe.wasm"


def player(number):
    return f'{{"id": {number}, "name": "Zoë 第{number}", "health": {number % 101}, "gold": 1.50}}'


def order(what, **members):
    """A record that tells the probe plugin what to do."""
    return json.dumps({"do": what, **members})


def manifest(name, *hops):
    """A declarative plugin. Each hop is two versions, and the old and new name of a member."""
    steps = [
        {
            "from_version": before,
            "to_version": after,
            "type": "config_rename",
            "parameters": {"from": old, "to": new, "idempotency_check": {"exists": new}},
        }
        for before, after, old, new in hops
    ]
    return json.dumps({"name": name, "compatibility": {"migration_steps": steps}}).encode()


def cli(*arguments, input=None):
    command = [ROOT / "target/debug/upcaster", *map(str, arguments)]
    return subprocess.run(command, input=input, stdout=subprocess.PIPE, check=True).stdout


def piped(plugin, domain, records, *flags):
    """What the command line makes of these records."""
    lines = "".join(f"{record}\n" for record in records).encode()
    output = cli("pipe", "--plugin", plugin, "--domain", domain, *flags, input=lines)
    return output.decode().splitlines()


def unpickled(value):
    return pickle.loads(pickle.dumps(value))


def run_python(program, *arguments, python=sys.executable):
    """In a process of its own, for what forks or takes signals. Gives what it printed."""
    command = [python, "-I", "-c", program, *map(str, arguments)]
    return subprocess.run(
        command, stdout=subprocess.PIPE, check=True, text=True, timeout=180
    ).stdout


def run_page(name, **names):
    """Runs the Python of a page of the docs, in the current folder."""
    page = ROOT / "docs" / name
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    assert blocks
    os.mkdir("migrations")
    Path("migrations/player.wasm").write_bytes(PLAYER.read_bytes())
    exec(compile("\n".join(blocks), page, "exec"), names)
