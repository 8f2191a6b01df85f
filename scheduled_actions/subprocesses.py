"""Runs a management command or a shell line as an action."""

import io
import os
import signal
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from typing import TYPE_CHECKING, Any

from django.core.management import call_command

from scheduled_actions.engine.interrupts import STOP_SIGNALS, ignore_stop_signals
from scheduled_actions.engine.storable import TEXT_LENGTH, as_text

if TYPE_CHECKING:
    from scheduled_actions.context import ExecutionContext


SHIELDED = "PACELINE_COMMAND"


class CommandFailed(Exception):
    def __init__(self, result: dict[str, Any]) -> None:
        super().__init__(f"The command exited with code {result['exit_code']}.\n{result['output'][-500:]}")
        self.result = result


def run_command(words: list[str], context: "ExecutionContext") -> dict[str, Any]:
    if context.offline:
        return _result(*_in_this_process(words, context))
    # Start it as the cluster was started, so that whatever the site's manage.py sets up is set up.
    program = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    if "-c" in program or "qcluster" not in sys.argv:
        program = ["-m", "django"]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "PYTHONUNBUFFERED": "1",
        "PYTHONUTF8": "1",
        SHIELDED: "1",
    }
    return _result(*_in_a_child([sys.executable, *program, *words], context, env=environment, preexec_fn=_shield))


def run_shell(line: str, context: "ExecutionContext") -> dict[str, Any]:
    # A session of its own keeps it from the signal with which the cluster's process group is stopped.
    return _result(*_in_a_child(["/bin/sh", "-c", line], context, start_new_session=True))


def _result(code: int, output: str) -> dict[str, Any]:
    result = {"exit_code": code, "output": as_text(output)}
    if code:
        raise CommandFailed(result)
    return result


def _in_a_child(arguments: list[str], context: "ExecutionContext", **options: Any) -> tuple[int, str]:
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    child = subprocess.Popen(arguments, encoding="utf-8", errors="replace", **streams, **options)
    assert child.stdout
    output = ""
    try:
        for line in iter(partial(child.stdout.readline, TEXT_LENGTH), ""):
            context.log.info("%s", line.rstrip())
            output = (output + line)[-TEXT_LENGTH:]
        return child.wait(), output
    finally:
        child.kill()
        child.stdout.close()


def _shield() -> None:
    """Ignore the signal that systemd or Ctrl-C sends to the whole group, as the worker that waits for us does."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def narrow_shield() -> None:
    """Swap the shield for handlers as Django starts: all that the command starts would inherit an ignored signal."""
    if os.environ.pop(SHIELDED, None):
        ignore_stop_signals()


def _in_this_process(words: list[str], context: "ExecutionContext") -> tuple[int, str]:
    """Serve `drain`: a child process would reach the site's real database, not the test's."""
    output = io.StringIO()
    code: Any = 0
    try:
        with redirect_stdout(output), redirect_stderr(output):
            call_command(*words)
    except SystemExit as stop:
        code = stop.code if isinstance(stop.code, int | None) else 1
    for line in output.getvalue().splitlines():
        context.log.info("%s", line)
    return code or 0, output.getvalue()
