"""One process of a run, started by the suite: the harness, which prints its figures, or one of the tool's workers."""

import importlib
import json
import sys

from benchmarks import jobs, workloads
from benchmarks.common import SETTINGS


def main(role, argument):
    if role == "measure":
        workloads.wipe()
    adapter = importlib.import_module(f"benchmarks.adapters.{SETTINGS['adapter']}")
    if role == "measure":
        figures = getattr(workloads, argument)(adapter, SETTINGS["n"])
        print(json.dumps({name: round(value, 2) for name, value in figures.items()}))
    else:
        if jobs.UPDATE:
            jobs.scores()  # Django's set-up is no part of a job.
        getattr(adapter, role)(int(argument))


if __name__ == "__main__":
    main(*sys.argv[1:])
