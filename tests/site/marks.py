"""How user code, in any process, tells a test what it did, and waits for the test's word. No rollback undoes it."""

import json
import os
import time
from pathlib import Path
from types import SimpleNamespace


def _folder():
    return Path(os.environ["TEST_MARKS"])


def mark(name, **facts):
    line = json.dumps({"name": name, "pid": os.getpid(), "at": time.time(), **facts})
    with (_folder() / "marks").open("a") as file:
        file.write(f"{line}\n")


def marks(name=None):
    path = _folder() / "marks"
    lines = path.read_text().rpartition("\n")[0].splitlines() if path.exists() else []
    return [each for line in lines if (each := SimpleNamespace(**json.loads(line))).name == (name or each.name)]


def hold(name):
    """Block until the test calls `let_go` with this name."""
    while not (_folder() / f"go-{name}").exists():
        time.sleep(0.01)


def let_go(name):
    (_folder() / f"go-{name}").touch()
