"""Python's side of the part `wide`. Prints one command's seconds, and whether records failed."""

import json
import sys
from time import perf_counter

import upcaster

action, old, new = json.loads(sys.argv[1])
project = upcaster.Project(cache="cache")
actions = {
    "Plan": lambda: project.plan(from_=old, to=new),
    "DryRun": lambda: project.migrate(from_=old, to=new, dry_run=True),
    "Migrate": lambda: project.migrate(from_=old, to=new),
    "Rollback": project.rollback,
}

start, failed = perf_counter(), False
try:
    actions[action]()
except upcaster.RecordsFailedError:
    failed = True
print(json.dumps([perf_counter() - start, failed]))
