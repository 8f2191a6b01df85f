"""Measure Paceline and its peers in turn, on throwaway servers."""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from benchmarks import presets, report, servers
from tests.support.servers import MissingProgram

ROOT = Path(__file__).parents[1]


def setting(pair):
    key, value = pair.split("=", 1)
    with contextlib.suppress(ValueError):
        value = json.loads(value)
    return key, value


def measure(entry, addresses):
    """Make one run in processes of its own. Return its figures, or show why there are none."""
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "output").open("a+b") as output:
        run = {"BENCH_SERVERS": json.dumps(addresses), "BENCH_SETTINGS": json.dumps(entry.settings)}
        environment = os.environ | run | {"BENCH_SCRATCH": scratch, "no_proxy": "127.0.0.1"}
        command = [sys.executable, "-m", "benchmarks.run", "measure", entry.workload]
        with subprocess.Popen(
            command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, stderr=output, start_new_session=True
        ) as harness:
            try:
                printed = harness.communicate()[0]
            finally:
                harness.send_signal(signal.SIGINT)  # If it still runs, it takes its workers down with it.
                harness.wait()
        if harness.returncode == 0:
            return json.loads(printed.splitlines()[-1])
        output.seek(0)
        print(output.read()[-4000:].decode(errors="replace"), file=sys.stderr)
        return None


def compare(entries, addresses, results):
    """Run one workload's entries in turn, round after round. Return whether every run succeeded."""
    runs = {entry.name: [] for entry in entries}
    for turn in range(1, max(entry.rounds for entry in entries) + 1):
        for entry in (entry for entry in entries if turn <= entry.rounds):
            began = time.monotonic()
            figures = measure(entry, addresses)
            took = time.monotonic() - began
            print(f"{entry.workload} {entry.name}, round {turn}, {took:.0f} s: {figures or 'FAILED'}", file=sys.stderr)
            if figures:
                runs[entry.name].append(figures)
                line = {"at": datetime.now(UTC).isoformat(), "workload": entry.workload, "peer": entry.name}
                line |= {"round": turn, "settings": entry.settings, "figures": figures}
                print(json.dumps(line), file=results, flush=True)
    summary = report.lines([(entry, runs[entry.name]) for entry in entries])
    print(f"\n{entries[0].workload}", *summary, "", sep="\n", flush=True)
    return all(len(runs[entry.name]) == entry.rounds for entry in entries)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=" ".join(presets.PRESETS))
    parser.add_argument(
        "--peer", action="append", help="the start of a name in presets.toml, =NAME for one alone, or all"
    )
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--set", action="append", type=setting, default=[], metavar="KEY=VALUE")
    parser.add_argument("--distance", type=int, default=0, metavar="MS", help="added to each trip to a database")
    parser.add_argument("--results", type=Path, default=ROOT / "benchmarks/results.jsonl", help="appended to")
    options = parser.parse_args()
    try:
        chosen = presets.choose(options.workloads, options.peer)
    except ValueError as error:
        parser.error(str(error))
    by_workload = {}
    for entry in chosen:
        entry.settings.update(options.set, distance=options.distance)
        entry.rounds = options.rounds or entry.rounds
        by_workload.setdefault(entry.workload, []).append(entry)
    with servers.started(options.distance) as addresses, options.results.open("a") as results:
        succeeded = [compare(entries, addresses, results) for entries in by_workload.values()]
    return 0 if all(succeeded) else "Some runs failed."


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        sys.exit(main())
    except MissingProgram as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
