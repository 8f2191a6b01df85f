"""Inject faults into three real clusters on a throwaway database, and check every guarantee."""

import argparse
import os
import shutil
import signal
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import django

from tests.chaos.disk import Disk
from tests.chaos.provider import Provider
from tests.chaos.source import restart_on
from tests.support.databases import MariaDB, MySQL, PostgreSQL
from tests.support.proxy import Proxy
from tests.support.servers import MissingProgram

SERVERS = {
    "sqlite": None,
    "postgresql": lambda: PostgreSQL(deadlock_timeout="100ms"),
    "mariadb": MariaDB,
    # With a full disk, its binary log would sleep for a minute.
    "mysql": lambda: MySQL(skip_log_bin=None, performance_schema="OFF"),
}


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def parse():
    parser = argparse.ArgumentParser("python -m tests.chaos", description=__doc__)
    parser.add_argument("--database", choices=SERVERS, default="sqlite", type=str.lower)
    parser.add_argument("--faults", type=positive, help="1,000 by default, or 3 if unfenced")
    parser.add_argument("--jobs", type=positive, help="30 for each fault by default")
    parser.add_argument("--seed", type=int, default=1, help="fixes the work and the order of the faults")
    parser.add_argument("--minutes", type=positive, default=30, help="fail if the faults take longer")
    parser.add_argument("--unfenced", action="store_true", help="take fencing out, and pass only if that is caught")
    parser.add_argument("--source", help="a commit or a checkout whose apps to run, in place of this tree's")
    parser.add_argument("--keep", action="store_true", help="keep the logs even if the run passes")
    options = parser.parse_args()
    options.faults = options.faults or (3 if options.unfenced else 1000)
    options.jobs = options.jobs or 30 * options.faults
    return options


def main(options):
    restarted_in = options.source and os.environ.get("CHAOS_FOLDER")
    folder = Path(restarted_in or tempfile.mkdtemp(prefix="paceline-chaos-"))
    if options.source and not restarted_in:
        restart_on(options.source, folder)
    folder.chmod(0o711)  # The database server may run as another user.
    provider = Provider()
    print(f"{options.database}, seed {options.seed}; logs are kept in {folder} if the run fails", flush=True)
    os.environ.pop("DATABASE_URL", None)
    os.environ.update(DJANGO_SETTINGS_MODULE="tests.chaos.settings", no_proxy="127.0.0.1")
    os.environ.update(CHAOS_FOLDER=str(folder), CHAOS_PROVIDER=provider.address)
    with ExitStack() as stack:
        disk, server, proxy = stack.enter_context(Disk(folder / "disk")), None, None
        if make_server := SERVERS[options.database]:
            server = make_server()
            server.parent = disk.path
            stack.enter_context(server)
            proxy = stack.enter_context(Proxy(server.url))
            os.environ["DATABASE_URL"] = server.url
        django.setup()
        from tests.chaos.run import run

        breaches = defaultdict(list)
        for breach, kind, number in run(options, folder, provider, server, proxy, disk):
            breaches[breach, kind].append(number)
    for (breach, kind), numbers in breaches.items():
        print(f"BREACH: {len(numbers)} of kind {kind} {breach}: {numbers[:10]}")
    if options.unfenced and not any(breach == "written twice" for breach, _ in breaches):
        return "The checker did not notice that fencing was taken out."
    if breaches and not options.unfenced:
        return "A guarantee was broken."
    print("The checker caught the build without fencing." if options.unfenced else "Every guarantee held.")
    return None if options.keep else shutil.rmtree(folder)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main(parse()))
    except MissingProgram as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
