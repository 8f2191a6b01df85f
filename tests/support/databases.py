"""Throwaway database servers.

    with PostgreSQL() as server:    # or MariaDB(), MySQL(), or SERVERS["mariadb"]()
        connect(server.url)
        server.kill(); server.start(); server.restart(); server.stop()

`python -m tests.support.databases postgresql|mariadb|mysql` prints a URL, and serves it until it is stopped.
"""

import argparse
import contextlib
import os
import shutil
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
        return [f"--{name}" if value is None else f"--{name}={value}" for name, value in self.settings.items()]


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


class MySQLFamily(Database):
    """What MariaDB and MySQL share. `prepare` sets `program` to the server's."""

    @property
    def url(self):
        return f"mysql://root@{self.host}:{self.port}/paceline"

    def options(self):
        return ["--no-defaults", f"--datadir={self.directory}/data", f"--tmpdir={self.directory}", *super().options()]

    def command(self):
        self.write("init.sql", "CREATE DATABASE IF NOT EXISTS paceline CHARACTER SET utf8mb4;\n")
        files = [f"--socket={self.directory}/socket", f"--init-file={self.directory}/init.sql"]
        return [self.program, *self.options(), *files, f"--bind-address={self.host}", f"--port={self.port}"]

    def is_ready(self):
        """It listens before it has recovered, and greets only afterwards."""
        with contextlib.suppress(OSError), socket.create_connection((self.host, self.port), timeout=1) as probe:
            return bool(probe.recv(1))
        return False


class MariaDB(MySQLFamily):
    defaults = {"max_connections": 200, "character_set_server": "utf8mb4", "innodb_log_file_size": "32M"}
    without_flushing = {"innodb_flush_log_at_trx_commit": 2, "innodb_doublewrite": 0, "debug_no_sync": 1}

    def prepare(self):
        self.program = find_program("mariadbd", "mariadb-server")
        install = find_program("mariadb-install-db", "mariadb-server")
        self.run(install, *self.options(), "--auth-root-authentication-method=normal", "--skip-test-db")


class MySQL(MySQLFamily):
    # The X plugin would listen on a fixed port, on every interface.
    defaults = {
        "max_connections": 200,
        "mysqlx": "OFF",
        "innodb_redo_log_capacity": "32M",
        "character_set_server": "utf8mb4",
    }
    without_flushing = {"innodb_flush_log_at_trx_commit": 2, "innodb_doublewrite": "OFF", "sync_binlog": 0}

    def prepare(self):
        self.program = find_mysql()
        self.run(self.program, *self.options(), "--initialize-insecure")


def find_mysql():
    """Find the server that `make mysql` installed, or else one on the PATH. MariaDB installs a `mysqld` too."""
    for folder in (Path(__file__).parents[2] / ".venv-mysql/bin", *os.get_exec_path(), "/usr/sbin"):
        program = shutil.which("mysqld", path=folder)
        if program and "MariaDB" not in subprocess.check_output([program, "--version"], text=True):
            return Path(program).absolute()
    raise MissingProgram("MySQL's mysqld is not installed: put it on the PATH, or run `make mysql`")


SERVERS = {"postgresql": PostgreSQL, "mariadb": MariaDB, "mysql": MySQL}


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
