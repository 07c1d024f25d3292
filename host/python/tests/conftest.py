import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import upcaster
from support import PLAYER, PROBE, ROOT, player

os.environ["UPCASTER_CACHE_DIR"] = str(ROOT / "target/tmp/cache")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def migrator():
    return upcaster.Migrator([PLAYER, PROBE], jobs=2)


@pytest.fixture
def game():
    """An open connection to 50 players of version 1, with a project file beside them."""
    Path("upcaster.toml").write_text(
        f"plugins = ['{PLAYER}']\n"
        "[stores.players]\ndomain = 'player'\nsqlite = 'game.db'\ncolumn = 'doc'\n"
    )
    with closing(sqlite3.connect("game.db", isolation_level=None)) as connection:
        connection.execute("pragma synchronous = off")
        connection.execute("create table players (id integer primary key, doc text)")
        connection.executemany(
            "insert into players values (?, ?)", enumerate(map(player, range(50)))
        )
        yield connection
