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

from tests.chaos.provider import Provider
from tests.support.databases import MariaDB, PostgreSQL
from tests.support.proxy import Proxy
from tests.support.servers import MissingProgram

SERVERS = {"sqlite": None, "postgresql": lambda: PostgreSQL(deadlock_timeout="100ms"), "mariadb": MariaDB}


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def parse():
    parser = argparse.ArgumentParser("python -m tests.chaos", description=__doc__)
    parser.add_argument("--database", choices=SERVERS, default="sqlite", type=str.lower)
    parser.add_argument("--faults", type=positive, help="1,000 by default, or 3 if unfenced")
    parser.add_argument("--jobs", type=positive, help="100 for each fault by default")
    parser.add_argument("--seed", type=int, default=1, help="fixes the work and the order of the faults")
    parser.add_argument("--minutes", type=positive, default=30, help="fail if the faults take longer")
    parser.add_argument("--unfenced", action="store_true", help="take fencing out, and pass only if that is caught")
    options = parser.parse_args()
    options.faults = options.faults or (3 if options.unfenced else 1000)
    options.jobs = options.jobs or 100 * options.faults
    return options


def main(options):
    folder, provider = Path(tempfile.mkdtemp(prefix="paceline-chaos-")), Provider()
    print(f"{options.database}, seed {options.seed}; logs are kept in {folder} if the run fails", flush=True)
    os.environ.pop("DATABASE_URL", None)
    os.environ.update(DJANGO_SETTINGS_MODULE="tests.chaos.settings", no_proxy="127.0.0.1")
    os.environ.update(CHAOS_FOLDER=str(folder), CHAOS_PROVIDER=provider.address)
    with ExitStack() as stack:
        server = proxy = None
        if make_server := SERVERS[options.database]:
            server = stack.enter_context(make_server())
            proxy = stack.enter_context(Proxy(server.url))
            os.environ["DATABASE_URL"] = server.url
        django.setup()
        from tests.chaos.run import run

        breaches = defaultdict(list)
        for breach, kind, number in run(options, folder, provider, server, proxy):
            breaches[breach, kind].append(number)
    for (breach, kind), numbers in breaches.items():
        print(f"BREACH: {len(numbers)} of kind {kind} {breach}: {numbers[:10]}")
    if options.unfenced and not any(breach == "written twice" for breach, _ in breaches):
        return "The checker did not notice that fencing was taken out."
    if breaches and not options.unfenced:
        return "A guarantee was broken."
    print("The checker caught the build without fencing." if options.unfenced else "Every guarantee held.")
    return shutil.rmtree(folder)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main(parse()))
    except MissingProgram as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
