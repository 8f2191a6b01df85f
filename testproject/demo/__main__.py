import argparse
import contextlib
import io
import os
import random
import signal
import sys
from typing import cast

from testproject.demo import invented, launcher, season
from testproject.demo.replay import Replay

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def interrupt_once(*_: object) -> None:
    """Ignore further signals, which would cut the clean-up short."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> None:
    parser = argparse.ArgumentParser("python -m testproject.demo", description="Replay a season as live scores.")
    parser.add_argument("feed", nargs="?", default=os.environ.get("FEED"), help="openfootball JSON: a file or a URL")
    parser.add_argument("--seconds", type=int, help="the replay's length: 60 for a feed, else 600")
    parser.add_argument("--port", type=int, default=8000, help="the site's port, if it is free")
    options = parser.parse_args()
    if options.seconds is not None and options.seconds < 1:
        parser.error("--seconds must be at least 1")
    if not 0 <= options.port <= 65535:
        parser.error("--port must be from 0 to 65535")
    try:
        matches = season.load(options.feed) if options.feed else invented.season(random.Random())
    except season.BadSeason as error:
        sys.exit(f"FEED {options.feed!r} {error}")
    launcher.run(Replay(matches, options.seconds or (60 if options.feed else 600)), options.port)


if __name__ == "__main__":
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="replace")  # Not every terminal can show a team's name.
    for stop_signal in STOP_SIGNALS:
        signal.signal(stop_signal, interrupt_once)
    with contextlib.suppress(KeyboardInterrupt):
        main()
