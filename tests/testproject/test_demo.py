import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import requests

from tests.support.cluster import wait_for

ROOT = Path(__file__).parents[2]
DEMO = [sys.executable, "-m", "testproject.demo"]
SEASON = {
    "matches": [
        {"date": "2030-08-03", "team1": "Ash", "team2": "Birch", "score": {"ft": [2, 1]}},
        {"date": "2030-08-10", "team1": "Birch", "team2": "Ash", "score": {"ft": [0, 3]}},
    ]
}


@pytest.fixture
def options(tmp_path):
    environment = os.environ | {"DEMO_DIRECTORY": str(tmp_path), "FEED": str(tmp_path / "season.json")}
    return {"cwd": ROOT, "env": environment, "text": True, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}


@pytest.fixture
def demo(tmp_path, options):
    """The demo on a tiny season, asked for a port that is taken."""
    (tmp_path / "season.json").write_text(json.dumps(SEASON))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [*DEMO, "--seconds=1", f"--port={taken.getsockname()[1]}"]
        with subprocess.Popen(command, start_new_session=True, **options) as process:
            yield process
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def read_until(process, text):
    output = ""
    while text not in output:
        line = process.stdout.readline()
        assert line, output
        output += line
    return output


def try_the_switches(browser, url):
    def turn(**switches):
        return browser.post(url, switches | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]}).text

    def shows(text):
        return text in browser.get(url).text

    turn(revoked="on")
    wait_for(lambda: shows("invalid_grant"))
    turn(stopped="on")
    wait_for(lambda: shows("Start it") and shows("No cluster is alive"))
    turn(revoked="off", stopped="off")
    wait_for(lambda: shows("All is well"))


def test_the_sites_own_tests_pass(options):
    run = subprocess.run([sys.executable, "testproject/manage.py", "test", "testproject"], **options)

    assert run.returncode == 0, run.stdout
    assert re.search(r"Ran [1-9]\d* tests", run.stdout)


@pytest.mark.parametrize("port", [-1, 70_000])
def test_a_port_out_of_range_is_refused(options, port):
    run = subprocess.run([*DEMO, "", f"--port={port}"], **options)

    assert run.returncode == 2
    assert run.stdout.endswith("--port must be from 0 to 65535\n")


def test_a_missing_feed_gets_one_line(options, tmp_path):
    run = subprocess.run(DEMO, **options)

    assert run.returncode == 1
    assert run.stdout == f"FEED '{tmp_path}/season.json' cannot be read: No such file or directory\n"


def test_the_demo_plays_a_season_recovers_logs_json_and_stops_on_ctrl_c(demo, options, tmp_path):
    output = read_until(demo, "The season is over")
    assert "Matches: 2. Goals: 6. Top: Ash, on 6 points." in output
    assert "already running" in subprocess.run(DEMO, **options).stdout

    address, password = re.search(r"(http://127.0.0.1:\d+/)admin/.*password: (\w+)", output).groups()
    with requests.Session() as browser:
        assert "The season is over" in browser.get(address).text
        assert browser.get(f"{address}static/live.js").status_code == 200
        token = browser.get(f"{address}admin/login/").cookies["csrftoken"]
        form = {"username": "admin", "password": password, "csrfmiddlewaretoken": token, "next": "/admin/"}
        assert "Site administration" in browser.post(f"{address}admin/login/", form).text
        try_the_switches(browser, f"{address}bad-day")

    children = psutil.Process(demo.pid).children(recursive=True)
    os.killpg(demo.pid, signal.SIGINT)
    assert demo.communicate()[0] == ""
    assert demo.returncode == 0
    assert psutil.wait_procs(children, timeout=30)[1] == []

    lines = [json.loads(line) for log in tmp_path.glob("*.log") for line in log.read_text().splitlines()]
    assert sorted(str(line["event_id_prov_1"]) for line in lines if "full time" in line["message"]) == ["1", "2"]
