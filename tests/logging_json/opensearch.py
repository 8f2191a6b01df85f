"""Index log lines in a real OpenSearch under our template, and search them. `make opensearch` runs this."""

import argparse
import io
import json
import logging
import re
import sys
from collections import Counter
from itertools import islice
from pathlib import Path

import django
import requests
from django.conf import settings
from django.core.management import call_command
from django.http import HttpResponse
from django.test import RequestFactory

import logging_json
from logging_json.context import dump_context, job_context
from tests.support.servers import Server, free_port

from .conflicts import log_conflicts

INDEX = "paceline-check"
SEARCHED = re.compile(r"http\.request\.id|event_id_prov_\w+")


class OpenSearch(Server):
    def __init__(self, prefix):
        super().__init__()
        self.prefix = prefix.resolve()
        self.home = self.prefix / "libexec/opensearch"
        self.session = requests.Session()
        self.session.trust_env = False

    def prepare(self):
        (self.home / "plugins").mkdir(exist_ok=True)  # The package leaves it out, and the server needs it.
        stock = (self.home / "config/jvm.options").read_text().splitlines()
        self.write("jvm.options", "\n".join(option for option in stock if "logs/" not in option))
        self.write("log4j2.properties", (self.home / "config/log4j2.properties").read_text())
        options = {
            "discovery.type": "single-node",
            "network.host": self.host,
            "http.port": self.port,
            "transport.port": free_port(),
            "path.data": str(self.directory / "data"),
            "path.logs": str(self.directory / "logs"),
            "cluster.routing.allocation.disk.threshold_enabled": False,
        }
        self.write("opensearch.yml", "".join(f"{name}: {json.dumps(value)}\n" for name, value in options.items()))

    def command(self):
        variables = [f"OPENSEARCH_JAVA_HOME={self.prefix}/lib/jvm", f"OPENSEARCH_PATH_CONF={self.directory}"]
        return ["env", *variables, self.home / "bin/opensearch"]

    def call(self, method, path, **options):
        response = self.session.request(method, f"http://{self.host}:{self.port}/{path}", timeout=120, **options)
        if not response.ok:
            raise RuntimeError(f"{method} {path}: {response.text}")
        return response.json()


def own_lines():
    """Return the type conflicts, and the lines of a few requests and the jobs that they cause."""
    stream = io.StringIO()
    settings.configure(INSTALLED_APPS=["logging_json"], LOGGING=logging_json.config(service="check", stream=stream))
    django.setup()
    from logging_json.middleware import RequestMiddleware

    queued = []

    def view(request):
        with logging_json.Logger("views").event_id(request.GET["match"], provider=2).context():
            logging.getLogger("views").info("queued")
            queued.append(dump_context())
        return HttpResponse()

    for match in (7, 7, 8):
        RequestMiddleware(view)(RequestFactory().get("/", {"match": match}))
    for dumped in queued:
        with job_context(dumped):
            try:
                raise ValueError("x" * 100_000)
            except ValueError:
                logging_json.Logger("jobs").event("job.ended", "failed", outcome="failure", duration=0.2, exc_info=True)
    log_conflicts()
    return stream.getvalue().splitlines()


def index(server, lines):
    """Send the lines as they are, and return the reasons for any that were rejected."""
    rejected = []
    for start in range(0, len(lines), 500):
        batch = enumerate(lines[start : start + 500], start)
        body = "".join(f'{{"index":{{"_id":"{number}"}}}}\n{line}\n' for number, line in batch).encode()
        answer = server.call("POST", f"{INDEX}/_bulk", data=body, headers={"Content-Type": "application/x-ndjson"})
        for item in (item["index"] for item in answer["items"] if "error" in item["index"]):
            rejected.append(f"{item['error']['reason']}: {lines[int(item['_id'])][:200]}")
    server.call("POST", f"{INDEX}/_refresh")
    return rejected


def search(server, lines):
    """Search for request ids and providers' event ids. Return how many searches ran, and those that went wrong."""
    expected = {}
    for number, line in enumerate(lines):
        for name, value in json.loads(line).items():
            if SEARCHED.fullmatch(name) and len(value) <= 1024:
                expected.setdefault(name, {}).setdefault(value, set()).add(number)
    searches, wrong = Counter(), []
    for name, values in expected.items():
        for value, numbers in islice(values.items(), 200):
            query = {"query": {"term": {name: value}}, "size": 10_000, "_source": False, "track_total_hits": True}
            hits = server.call("POST", f"{INDEX}/_search", json=query)["hits"]
            searches[name] += 1
            if hits["total"]["value"] != len(numbers) or not {int(hit["_id"]) for hit in hits["hits"]} <= numbers:
                wrong.append(f"{name}={value} should find {len(numbers)} lines; it found {hits['total']['value']}")
    return searches, wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="the conda environment that holds OpenSearch")
    parser.add_argument("logs", type=Path, nargs="*", help="more files of log lines to index")
    arguments = parser.parse_args()
    lines = own_lines()
    for path in arguments.logs:
        lines += filter(None, path.read_text(encoding="utf-8").splitlines())
    template = io.StringIO()
    call_command("log_index_template", stdout=template)
    with OpenSearch(arguments.prefix) as server:
        server.call("GET", "_cluster/health?wait_for_status=yellow&timeout=60s")
        server.call("PUT", "_index_template/paceline", json=json.loads(template.getvalue()))
        faults = index(server, lines)
        print(f"OpenSearch {server.call('GET', '')['version']['number']}: {len(lines)} lines, {len(faults)} rejected")
        if not faults:
            searches, faults = search(server, lines)
            print(f"Searches: {dict(searches)}, {len(faults)} wrong")
    sys.exit("\n".join(faults[:20]) or None)


if __name__ == "__main__":
    main()
