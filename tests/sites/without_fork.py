"""A site's tests on a system with no `fork` and none of POSIX's extras. It runs as a program of its own."""

import multiprocessing
import os
import select
import signal
import socket
import sys

import psutil  # noqa: F401  # It has a version for each system, and this one's needs what is taken away below.

sys.modules.update(dict.fromkeys(["fcntl", "resource"]))
for module, names in {
    os: "fork register_at_fork killpg setsid getuid memfd_create",
    select: "poll epoll",
    signal: "SIGUSR1 SIGUSR2 SIGKILL SIGALRM SIGSTOP setitimer alarm pthread_sigmask pthread_kill siginterrupt",
    socket: "AF_UNIX MSG_DONTWAIT send_fds recv_fds",
}.items():
    for name in names.split():
        vars(module).pop(name, None)
multiprocessing.get_all_start_methods = lambda: ["spawn"]


def main():
    import django
    from django.core.management import call_command, execute_from_command_line

    django.setup()
    from pulling.testing import respond
    from scheduled_actions.testing import advance
    from tests.sites.work import ANSWERS, ask_for_everything, assert_everything_is_done

    call_command("migrate", run_syncdb=True, verbosity=0)
    with respond(ANSWERS):
        ask_for_everything()
        advance(5, raise_errors=False)
    assert_everything_is_done()
    execute_from_command_line(["manage.py", "qcluster"])


if __name__ == "__main__":
    main()
