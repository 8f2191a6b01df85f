import subprocess
import sys
from pathlib import Path

import pytest

from scheduled_actions.models import ActionInstance
from tests.operating import scene
from tests.site.actions import Note

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
TOKEN = "t" * 32


@pytest.mark.timeout(900)
def test_generated_requests_meet_no_server_error_and_get_what_the_schema_says(live_server, session, tmp_path):
    scene.build()
    for number in range(20):
        scene.register(f"target {number}").execute(delay=3600)
    # Left to chance, no request would name a registered action, and none would get past that check.
    (tmp_path / "schemathesis.toml").write_text(f'[parameters]\n"body.action" = "{Note.dotted_path}"\n')
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{live_server.url}/api/schema"),
        *("--url", f"{live_server.url}/api", "--checks", CHECKS, "--phases", "coverage,fuzzing"),
        *("--header", f"Cookie: sessionid={session}; csrftoken={TOKEN}", "--header", f"X-CSRFToken: {TOKEN}"),
        *("--max-examples", "25", "--seed", "1", "--generation-database", "none", "--no-color"),
    ]

    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert run.returncode == 0, run.stdout + run.stderr
    assert ActionInstance.objects.latest("pk").pk > 23, run.stdout
