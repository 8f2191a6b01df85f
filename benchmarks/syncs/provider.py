"""An API of orders, as files that nginx serves: /VERSION/ACCOUNT/PAGE."""

import os

import orjson

from tests.support.servers import Server, find_program

FIELDS = [
    *("number", "title", "state", "author", "currency", "note"),
    *("quantity", "total", "paid", "version", "created_at", "updated_at"),
]
NGINX = """
daemon off;
pid nginx.pid;
events {{ worker_connections 4096; }}
http {{
    access_log off;
    keepalive_requests 10000000;
    default_type application/json;
    client_body_temp_path spool; proxy_temp_path spool; fastcgi_temp_path spool;
    uwsgi_temp_path spool; scgi_temp_path spool;
    server {{ listen {server.host}:{server.port}; root {server.directory}; }}
}}
"""


def more_fields():
    return [f"text_{number}" for number in range(int(os.environ.get("BENCH_FIELDS", 0)))]


def order(number, version):
    values = [
        *(number, f"Order {number} for the spring range", "open", f"customer-{number % 977}", "EUR"),
        *("Leave it at the door, and ring twice.", number % 9, number % 10_000 / 4, number % 3 == 0, version),
        *(f"2026-03-{number % 28 + 1:02}T10:{number % 60:02}:00Z", f"2026-0{version + 3}-01T12:00:{number % 60:02}Z"),
    ]
    return dict(zip(FIELDS, values, strict=True)) | dict.fromkeys(more_fields(), f"Something about {number}")


class Api(Server):
    """In version 2 one order in twenty has changed. With `drops`, another one in twenty has gone."""

    def __init__(self, accounts, each, per_page, *, drops=False):
        super().__init__()
        self.accounts, self.each, self.per_page, self.drops = accounts, each, per_page, drops
        self.url = f"http://{self.host}:{self.port}"

    def prepare(self):
        self.write("nginx.conf", NGINX.format(server=self))
        for version in (1, 2):
            for account in range(self.accounts):
                (self.directory / f"{version}/{account}").mkdir(parents=True)
                for page, first in enumerate(range(0, self.each, self.per_page)):
                    numbers = range(first, min(first + self.per_page, self.each))
                    kept = [n for n in numbers if not (self.drops and version == 2 and n % 20 == 1)]
                    following = f"/{version}/{account}/{page + 1}" if numbers.stop < self.each else None
                    body = {"items": [order(n, 1 if n % 20 else version) for n in kept], "next": following}
                    (self.directory / f"{version}/{account}/{page}").write_bytes(orjson.dumps(body))

    def command(self):
        return [find_program("nginx", "nginx"), "-p", self.directory, "-c", "nginx.conf", "-e", "stderr"]
