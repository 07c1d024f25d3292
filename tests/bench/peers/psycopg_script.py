"""The part `postgres`: the migration as a careful script does it, in one transaction.

It reads through a cursor on the server, and writes a batch at a time: with `executemany`, which
psycopg pipelines, or with one statement over arrays. It keeps no originals.
"""

import json
import sys

import psycopg

BATCH = 5000
ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)


def health_to_ratio(player):
    player["health"] /= 100
    player.setdefault("shield", 0)
    return ENCODER.encode(player)


url, way = sys.argv[1:]
with psycopg.connect(url) as connection, connection.cursor("players") as reader:
    writer = connection.cursor()
    reader.execute("SELECT id, doc FROM player")
    while rows := reader.fetchmany(BATCH):
        ids, docs = [key for key, _ in rows], [health_to_ratio(doc) for _, doc in rows]
        if way == "executemany":
            writer.executemany(
                "UPDATE player SET doc = %s WHERE id = %s", zip(docs, ids, strict=True)
            )
        else:
            writer.execute(
                "UPDATE player SET doc = new.doc::jsonb"
                " FROM unnest(%b::bigint[], %b::text[]) new (id, doc) WHERE player.id = new.id",
                (ids, docs),
            )
