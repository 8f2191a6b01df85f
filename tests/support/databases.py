"""Throwaway database servers.

    with PostgreSQL() as server:    # or MariaDB(), or SERVERS["mariadb"]()
        connect(server.url)
        server.kill(); server.start(); server.restart(); server.stop()

`python -m tests.support.databases postgresql|mariadb` prints a URL, and serves it until it is stopped.
"""

import argparse
import contextlib
import signal
import socket
import subprocess
import sys
from pathlib import Path

from tests.support.servers import MissingProgram, Server, find_program


class Database(Server):
    """`durable` keeps the server's default flushing, for benchmarks. `settings` are the server's own.

    Without `durable`, commits survive `kill()` but not a crash of the machine.
    """

    defaults = {}
    without_flushing = {}

    def __init__(self, *, durable=False, **settings):
        super().__init__()
        self.settings = self.defaults | ({} if durable else self.without_flushing) | settings

    def options(self):
        return [f"--{name}={value}" for name, value in self.settings.items()]


class PostgreSQL(Database):
    stop_signal = signal.SIGINT  # On SIGTERM it would wait for its clients to leave.
    defaults = {"max_connections": 200, "unix_socket_directories": ""}
    without_flushing = {"fsync": "off", "full_page_writes": "off"}

    @property
    def url(self):
        return f"postgresql://postgres@{self.host}:{self.port}/postgres"

    def prepare(self):
        newest_first = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self.programs = find_program("initdb", "postgresql", *newest_first).resolve().parent
        self.run(self.programs / "initdb", "-Ddata", "-Upostgres", "-Atrust", "-EUTF8", "--no-locale", "--no-sync")

    def command(self):
        return [self.programs / "postgres", "-Ddata", f"-h{self.host}", f"-p{self.port}", *self.options()]

    def is_ready(self):
        probe = [self.programs / "pg_isready", "--quiet", f"--dbname={self.url}"]
        return super().is_ready() and subprocess.run(probe).returncode == 0


class MariaDB(Database):
    defaults = {"max_connections": 200, "character_set_server": "utf8mb4", "innodb_log_file_size": "32M"}
    without_flushing = {"innodb_flush_log_at_trx_commit": 2, "innodb_doublewrite": 0, "debug_no_sync": 1}

    @property
    def url(self):
        return f"mysql://root@{self.host}:{self.port}/paceline"

    def options(self):
        return ["--no-defaults", f"--datadir={self.directory}/data", f"--tmpdir={self.directory}", *super().options()]

    def prepare(self):
        install = find_program("mariadb-install-db", "mariadb-server")
        self.run(install, *self.options(), "--auth-root-authentication-method=normal", "--skip-test-db")
        self.write("init.sql", "CREATE DATABASE IF NOT EXISTS paceline;\n")

    def command(self):
        files = [f"--socket={self.directory}/socket", f"--init-file={self.directory}/init.sql"]
        address = [f"--bind-address={self.host}", f"--port={self.port}"]
        return [find_program("mariadbd", "mariadb-server"), *self.options(), *files, *address]

    def is_ready(self):
        """It listens before it has recovered, and greets only afterwards."""
        with contextlib.suppress(OSError), socket.create_connection((self.host, self.port), timeout=1) as probe:
            return bool(probe.recv(1))
        return False


SERVERS = {"postgresql": PostgreSQL, "mariadb": MariaDB}


def main():
    parser = argparse.ArgumentParser(description="Print a throwaway database's URL, and serve it until stopped.")
    parser.add_argument("kind", choices=SERVERS)
    parser.add_argument("--durable", action="store_true", help="flush commits to disk, as a real server does")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt), SERVERS[arguments.kind](durable=arguments.durable) as server:
            print(server.url, flush=True)
            server.process.wait()
    except MissingProgram as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
