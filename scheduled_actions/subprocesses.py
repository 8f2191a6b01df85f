"""Runs a management command or a shell line as an action."""

import io
import os
import select
import signal
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from typing import TYPE_CHECKING, Any

from django.core.management import call_command

from scheduled_actions.command_lines import mask_passwords
from scheduled_actions.engine import interrupts, storable

if TYPE_CHECKING:
    from scheduled_actions.context import ExecutionContext


IN_COMMAND = "PACELINE_COMMAND"  # Set in the environment of a management command that is run as an action.
LOOK_FOR_EXIT_MS = 100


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
        IN_COMMAND: "1",
    }
    return _result(
        *_in_a_child(
            [sys.executable, *program, *words], context, env=environment, preexec_fn=_ignore_until_django_starts
        )
    )


def run_shell(line: str, context: "ExecutionContext") -> dict[str, Any]:
    # A session of its own keeps it from the signal with which the cluster's process group is stopped.
    return _result(*_in_a_child(["/bin/sh", "-c", line], context, start_new_session=True))


def _result(code: int, output: str) -> dict[str, Any]:
    result = {"exit_code": code, "output": storable.as_text(output)}
    if code:
        raise CommandFailed(result)
    return result


def _in_a_child(arguments: list[str], context: "ExecutionContext", **options: Any) -> tuple[int, str]:
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    child = subprocess.Popen(arguments, **streams, **options)
    assert child.stdout
    output = ""
    try:
        pipe = _OutputUntilExit(child, child.stdout.fileno())
        text = io.TextIOWrapper(io.BufferedReader(pipe), encoding="utf-8", errors="replace")
        for line in map(mask_passwords, iter(partial(text.readline, storable.TEXT_LENGTH), "")):
            context.log.info("%s", line.rstrip())
            output = (output + line)[-storable.TEXT_LENGTH :]
        pipe.discard_the_rest()
        return child.wait(), output
    finally:
        child.kill()
        child.stdout.close()


class _OutputUntilExit(io.RawIOBase):
    """Reads a child's pipe, and ends with the child even if a program that it left behind has the pipe open."""

    def __init__(self, child: subprocess.Popen[bytes], pipe: int) -> None:
        self._child, self._pipe = child, pipe
        self._left: int | None = None  # Once the child has exited: the bytes still to read of those written by then.
        self._poll = select.poll()
        self._poll.register(pipe, select.POLLIN)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while self._left is None:
            if self._child.poll() is not None:
                self._left = self._bytes_waiting()
            elif self._poll.poll(LOOK_FOR_EXIT_MS):
                return os.readv(self._pipe, [buffer])
        count = os.readv(self._pipe, [memoryview(buffer)[: self._left]]) if self._left else 0
        self._left -= count
        return count

    def discard_the_rest(self) -> None:
        """If a program still has the pipe, leave it a reader that outlasts us. With none, a write would kill it."""
        if not any(events & select.POLLHUP for _, events in self._poll.poll(0)):
            line = "exec 3<&0 >/dev/null 2>&1; cat <&3 &"
            subprocess.run(["/bin/sh", "-c", line], stdin=self._pipe, start_new_session=True)

    def _bytes_waiting(self) -> int:
        import fcntl  # Not at the top: a site's web processes must start on Windows too.
        import termios

        return int.from_bytes(fcntl.ioctl(self._pipe, termios.FIONREAD, bytes(4)), sys.byteorder)


def _ignore_until_django_starts() -> None:
    """systemd and Ctrl-C signal the cluster's whole process group. The worker finishes its job, so its child must too.

    This runs between fork and exec, and SIG_IGN is the only handler that outlasts an exec.
    """
    for number in interrupts.STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def handle_stop_signals() -> None:
    """In a command's process, replace SIG_IGN with handlers that do nothing. Call it as Django starts.

    Programs that the command starts would inherit SIG_IGN, and it could then not terminate them.
    """
    if os.environ.pop(IN_COMMAND, None):
        interrupts.ignore_stop_signals()


def _in_this_process(words: list[str], context: "ExecutionContext") -> tuple[int, str]:
    """Serve `drain`: a child process would reach the site's real database, not the test's."""
    output = io.StringIO()
    code: Any = 0
    try:
        with redirect_stdout(output), redirect_stderr(output):
            call_command(*words)
    except SystemExit as stop:
        code = stop.code if isinstance(stop.code, int | None) else 1
    lines = list(map(mask_passwords, output.getvalue().splitlines(keepends=True)))
    for line in lines:
        context.log.info("%s", line.rstrip())
    return code or 0, "".join(lines)
