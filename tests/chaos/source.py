"""Starts the fault run again on the apps of another commit or checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
APPS = ["logging_json", "scheduled_actions", "pulling", "workflows"]


def restart_on(source, folder):
    """Replace this process by one whose tree, in `folder`, has the apps of `source` and these tests."""
    tree = folder / "source"
    shutil.copytree(ROOT / "tests", tree / "tests")
    if all((Path(source) / app).is_dir() for app in APPS):
        for app in APPS:
            shutil.copytree(Path(source) / app, tree / app)
    else:
        archive = subprocess.run(["git", "archive", "--end-of-options", source, *APPS], cwd=ROOT, capture_output=True)
        if archive.returncode:
            shutil.rmtree(folder)
            sys.exit(f"{source} is neither a checkout of Paceline nor a commit: {archive.stderr.decode().strip()}")
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=tree, check=True)
    (tree / ".venv-mysql").symlink_to(ROOT / ".venv-mysql")
    os.chdir(tree)
    os.environ.update(CHAOS_FOLDER=str(folder), PYTHONPATH=str(tree))
    os.execv(sys.executable, [sys.executable, "-u", "-m", "tests.chaos", *sys.argv[1:]])
