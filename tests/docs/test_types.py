import subprocess
import sys

from tests.docs.conftest import ROOT, on_sqlite_only


@on_sqlite_only
def test_a_type_checker_without_djangos_plugin_sees_the_public_types(tmp_path):
    options = ["--config-file=", "--strict", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    command = [sys.executable, "-m", "mypy", *options, "tests/docs/typed_site.py"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
