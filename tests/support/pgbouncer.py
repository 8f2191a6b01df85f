"""A throwaway PgBouncer in transaction mode: `with PgBouncer(postgresql.url) as pool: connect(pool.url)`."""

from urllib.parse import urlsplit

from tests.support.proxy import redirected
from tests.support.servers import Server, find_program


class PgBouncer(Server):
    """Pools every database of the server at `upstream`. `settings` are PgBouncer's own."""

    def __init__(self, upstream, **settings):
        super().__init__()
        self.upstream = urlsplit(upstream)
        self.url = redirected(upstream, self.port)
        self.settings = settings

    def prepare(self):
        upstream = self.upstream
        target = {"host": upstream.hostname, "port": upstream.port, "user": upstream.username}
        target["password"] = upstream.password
        settings = {
            "listen_addr": self.host,
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "any",
            "pool_mode": "transaction",
            "max_client_conn": 500,
            "server_round_robin": 1,  # Else a lone client keeps one session, which hides reliance on its state.
        } | self.settings
        lines = ["[databases]", "* = " + " ".join(f"{key}={value}" for key, value in target.items() if value)]
        lines += ["[pgbouncer]", *(f"{key} = {value}" for key, value in settings.items())]
        self.write("pgbouncer.ini", "\n".join(lines) + "\n")

    def command(self):
        return [find_program("pgbouncer", "pgbouncer"), "pgbouncer.ini"]
