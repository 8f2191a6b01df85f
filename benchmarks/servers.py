"""The throwaway servers of a benchmark, all on 127.0.0.1."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

from pulling.clients.conformance.servers import certificates
from tests.support.databases import PostgreSQL
from tests.support.servers import Server, find_program, free_port

ECHO_MODULE = Path("/usr/lib/nginx/modules/ngx_http_echo_module.so")
NGINX = """
{load_echo}
daemon off;
pid nginx.pid;
events {{ worker_connections 8192; }}
http {{
    log_format arrival '$msec $request_uri';
    access_log off;
    keepalive_requests 10000000;
    open_file_cache max=10;
    default_type application/json;
    client_body_temp_path spool; proxy_temp_path spool; fastcgi_temp_path spool;
    uwsgi_temp_path spool; scgi_temp_path spool;
    server {{
        listen {server.host}:{server.port} backlog=4096;
        listen {server.host}:{server.tls_port} ssl backlog=4096;
        ssl_certificate server.pem; ssl_certificate_key server.pem;
        root {server.directory};
        location / {{ return 404; }}
        location /matches/ {{ try_files /feed.json =404; }}
        location /logged/ {{ access_log requests.log arrival; try_files /feed.json =404; }}
        location /slow/ {{ access_log requests.log arrival; {answer_slowly} }}
        location /tiny/ {{ try_files /tiny.json =404; }}
        location /large/ {{ try_files /large.json =404; }}
        location /vast/ {{ try_files /vast.json =404; }}
        location /huge/ {{ try_files /huge.json =404; }}
        location /1ms/ {{ {answer_in_1ms} }}
        location /2s/ {{ {answer_in_2s} }}
        location /down/ {{ return 503; }}
        location /throttled/ {{ add_header Retry-After 1 always; return 429; }}
        location = /status {{ stub_status; }}
    }}
}}
"""


class Redis(Server):
    def command(self):
        return [
            find_program("redis-server", "redis-server"),
            "--bind",
            self.host,
            "--port",
            str(self.port),
            "--save",
            "",
        ]


class Nginx(Server):
    """Serves 2 KB of JSON: /matches/ at once, /logged/ with a line in requests.log, /slow/ likewise after 200 ms.

    /tiny/ is 200 bytes, /large/ 1.5 MB, /huge/ 5 MB and /vast/ 15 MB.
    /1ms/ and /2s/ take that long; /down/ and /throttled/ refuse.
    """

    def prepare(self):
        def document(size):
            events = [{"id": i, "minute": 3 * i, "team": "Home", "kind": "shot", "score": [1, 0]} for i in range(size)]
            return json.dumps({"events": events})

        for name, size in {"feed": 27, "tiny": 3, "large": 19_000, "huge": 62_000, "vast": 187_000}.items():
            self.write(f"{name}.json", document(size))
        self.tls_port = free_port()
        self.write("server.pem", Path(certificates().server_file).read_text())
        pauses = {"answer_slowly": 0.2, "answer_in_1ms": 0.001, "answer_in_2s": 2}
        load_echo, answers = "", dict.fromkeys(pauses, "return 501;")
        if ECHO_MODULE.exists():
            load_echo = f"load_module {ECHO_MODULE};"
            answers = {name: f"echo_sleep {seconds}; echo '{document(27)}';" for name, seconds in pauses.items()}
        self.write("nginx.conf", NGINX.format(server=self, load_echo=load_echo, **answers))

    def command(self):
        return [find_program("nginx", "nginx"), "-p", self.directory, "-c", "nginx.conf", "-e", "stderr"]


class Distance(Server):
    """Another way to a server, on which a round trip takes so many milliseconds more."""

    def __init__(self, server, milliseconds):
        super().__init__()
        self.arguments = self.port, server.port, milliseconds

    def command(self):
        return [sys.executable, "-m", "benchmarks.distance", *map(str, self.arguments)]

    def _spawn(self, command):
        return subprocess.Popen(command, cwd=Path(__file__).parents[1], stdin=subprocess.DEVNULL)


@contextlib.contextmanager
def started(distance=0):
    """Yield what a run needs to know of the servers. PostgreSQL and Redis are `distance` milliseconds away."""
    with contextlib.ExitStack() as stack:
        postgresql = stack.enter_context(PostgreSQL(durable=True, shared_buffers="512MB"))
        redis, nginx = stack.enter_context(Redis()), stack.enter_context(Nginx())

        def port_of(server):
            return stack.enter_context(Distance(server, distance)).port if distance else server.port

        yield {
            "postgresql": postgresql.url.replace(f":{postgresql.port}/", f":{port_of(postgresql)}/"),
            "database_pids": [postgresql.process.pid, redis.process.pid],
            "postgresql_log": str(postgresql.directory / "log"),
            "redis": f"redis://{redis.host}:{port_of(redis)}/0",
            "nginx": f"http://{nginx.host}:{nginx.port}",
            "nginx_tls": f"https://{nginx.host}:{nginx.tls_port}",
            "ca_file": certificates().ca_file,
            "nginx_log": str(nginx.directory / "requests.log"),
            "spare_port": free_port(),
        }
