"""Runs pytest on a throwaway server: `python -m tests.support.on_server postgresql|mariadb|mysql ARGUMENTS`."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.databases import SERVERS
from tests.support.servers import MissingProgram


def main(kind, *arguments):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with SERVERS[kind]() as server:
            environment = os.environ | {"DATABASE_URL": server.url}
            status = subprocess.call([sys.executable, "-m", "pytest", *arguments], env=environment)
    except MissingProgram as error:
        print(f"Nothing was tested on {kind}: {error}")
        return 0
    return 0 if status == pytest.ExitCode.NO_TESTS_COLLECTED else status  # The arguments may choose none.


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
