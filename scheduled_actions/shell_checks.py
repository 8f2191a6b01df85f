"""Finds what would keep a declared shell line from starting."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress

from django.core.checks import CheckMessage, Error, Warning

from scheduled_actions.command_lines import QUOTED
from scheduled_actions.declarations import shell_lines

_FIRST_WORDS = re.compile(r"\s*([A-Za-z_][\w.-]*)[ \t]+([^\s;&|<>()]+)")
_SOURCE = re.compile(r"(?:^|[;&|(])\s*source\s")


def mistakes() -> Iterator[CheckMessage]:
    no_user = "Leave out a crontab's user column: the line runs as the cluster's user, unless it begins with sudo -u."
    for path, line in shell_lines.items() if os.name == "posix" else ():
        if user := _user_column(line):
            message = f"The line begins with the user {user}, where a program belongs."
            yield Error(message, hint=no_user, obj=path, id="scheduled_actions.E011")
        elif _needs_source(line):
            hint = 'Write "." for "source", or give the line to bash -c.'
            yield Error("/bin/sh has no source command.", hint=hint, obj=path, id="scheduled_actions.E011")
        elif word := _unknown_prefix(line):  # No error: the cluster's machine may have such a program.
            message = f"The line begins with {word}, which is no program on this machine."
            yield Warning(message, hint=no_user, obj=path, id="scheduled_actions.W002")


def _user_column(line: str) -> str | None:
    """Return the user's name that a line begins with, as the jobs of /etc/crontab and /etc/cron.d do."""
    if not (words := _FIRST_WORDS.match(line)):
        return None
    import pwd  # Windows lacks it.

    first, second = words.groups()
    with suppress(KeyError):
        pwd.getpwnam(first)
        # Some users, such as mysql, are named after a program.
        if not _is_command(first) or ((second == "cd" or second.startswith("/")) and _is_command(second)):
            return first
    return None


def _unknown_prefix(line: str) -> str | None:
    """Return a line's first word if it is no command and the second is. It may be a user of another machine."""
    words = _FIRST_WORDS.match(line)
    return words[1] if words and not _is_command(words[1]) and _is_command(words[2]) else None


def _needs_source(line: str) -> bool:
    """Say whether a line calls `source`, which bash has and this machine's /bin/sh lacks."""
    return bool(_SOURCE.search(re.sub(QUOTED, "", line))) and not _is_command("source")


def _is_command(word: str) -> bool:
    test = 'case $1 in */*) [ -f "$1" ] && [ -x "$1" ];; *) command -v -- "$1";; esac'
    return subprocess.run(["/bin/sh", "-c", test, "sh", word], capture_output=True).returncode == 0
