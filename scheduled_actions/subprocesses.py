"""Runs a management command as an action."""

import io
import os
import signal
import subprocess
import sys
from functools import partial
from typing import TYPE_CHECKING, Any

from django.core.management import call_command

from scheduled_actions.engine.storable import TEXT_LENGTH, as_text

if TYPE_CHECKING:
    from scheduled_actions.context import ExecutionContext


class CommandFailed(Exception):
    def __init__(self, result: dict[str, Any]) -> None:
        super().__init__(f"The command exited with code {result['exit_code']}.\n{result['output'][-2000:]}")
        self.result = result


def run_command(words: list[str], context: "ExecutionContext") -> dict[str, Any]:
    code, output = _in_this_process(words, context) if context.offline else _in_a_child(words, context)
    result = {"exit_code": code, "output": as_text(output)}
    if code:
        raise CommandFailed(result)
    return result


def _in_a_child(words: list[str], context: "ExecutionContext") -> tuple[int, str]:
    # Start it as the cluster was started, so that whatever the site's manage.py sets up is set up.
    program = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    if "-c" in program or "qcluster" not in sys.argv:
        program = ["-m", "django"]
    child = subprocess.Popen(
        [sys.executable, *program, *words],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        preexec_fn=_outlive_a_graceful_stop,
    )
    assert child.stdout
    output = ""
    try:
        for line in iter(partial(child.stdout.readline, TEXT_LENGTH), ""):
            context.log.info("%s", line.rstrip())
            output = (output + line)[-TEXT_LENGTH:]
        return child.wait(), output
    finally:
        child.stdout.close()


def _outlive_a_graceful_stop() -> None:
    """Ignore the signal that systemd or Ctrl-C sends to the whole group, as the worker that waits for us does."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _in_this_process(words: list[str], context: "ExecutionContext") -> tuple[int, str]:
    """Serve `drain`: a child process would reach the site's real database, not the test's."""
    output = io.StringIO()
    code: Any = 0
    try:
        call_command(*words, stdout=output, stderr=output)
    except SystemExit as stop:
        code = stop.code if isinstance(stop.code, int | None) else 1
    for line in output.getvalue().splitlines():
        context.log.info("%s", line)
    return code or 0, output.getvalue()
