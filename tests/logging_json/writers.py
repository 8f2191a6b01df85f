"""A process that forks writers of long lines to its standard error. The tests steer it through standard input."""

import logging.config
import os
import signal
import sys
import threading

from django.conf import settings

import logging_json

log = logging_json.Logger("writer")


def many():
    def write():
        for number in range(15):
            log.error("long", exc_info=ValueError("x" * 20_000))
            logging.getLogger("writer").info("short %d", number)

    threads = [threading.Thread(target=write) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def one():
    """Write more than a pipe holds, and stay alive."""
    signal.signal(signal.SIGUSR1, signal.default_int_handler)
    signal.signal(signal.SIGUSR2, lambda *_: log.info("from a signal"))
    try:
        log.info("one", **{f"field{number}": "x" * 30_000 for number in range(8)})
    except KeyboardInterrupt:
        print("interrupted", flush=True)
    threading.Event().wait()


if __name__ == "__main__":
    settings.configure()
    logging.config.dictConfig(logging_json.config())
    for name in sys.stdin:
        if not (pid := os.fork()):
            {"many": many, "one": one}[name.strip()]()
            os._exit(0)
        print(pid, flush=True)
