"""A plugin with no SDK. Each record is an expression, and becomes its value."""

import datetime, encodings.idna, http.client, json, os, random, secrets, socket, sys, time, uuid

from componentize_py_types import Err
from wit.exports.upcaster.plugin_v1 import migrations


@migrations.guest
class Migrations:
    def describe(self):
        steps = [{"from_version": 1, "to_version": 2}]
        return json.dumps({"name": "guest", "compatibility": {"migration_steps": steps}})

    def prepare(self, parameters):
        print("preparing at", time.time(), flush=True)

    def migrate(self, step, old, context):
        try:
            value = eval(old)
        except OSError as error:
            raise Err(type(error).__name__)
        return migrations.Migrated(migrations.Outcome_Replaced(str(value).encode()), [])
