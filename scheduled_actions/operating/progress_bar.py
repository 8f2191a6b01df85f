"""A progress bar for a command that waits."""

import shutil
import time
from typing import Any, Self

from django.core.management.base import OutputWrapper

from scheduled_actions.operating.terminal import printable

WIDTH = 20
LINE_EVERY = 5.0


class ProgressBar:
    """Redraws one line of a terminal. A file or a pipe gets a line for each activity, and news every few seconds."""

    def __init__(self, stream: OutputWrapper) -> None:
        self._stream = stream
        self._frames = 0
        self._activity = self._line = ""
        self._written_at = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        if self._frames:
            self._redraw("")

    def show(self, share: float | None, activity: str, detail: str) -> None:
        """`share` is from 0 to 1, or None if it is not known."""
        line = printable(f"{activity}: {detail}" if detail else activity)
        if share is not None:
            line = f"[{'#' * int(share * WIDTH):{WIDTH}}] {share:.0%} {line}"
        if self._stream.isatty():
            moving = " " * abs(self._frames % (2 * (WIDTH - 3)) - (WIDTH - 3)) + "###"
            self._redraw(f"[{moving:{WIDTH}}] {line}" if share is None else line)
            self._frames += 1
        elif activity != self._activity or (line != self._line and time.monotonic() > self._written_at + LINE_EVERY):
            self._stream.write(line, style_func=str)
            self._activity, self._line, self._written_at = activity, line, time.monotonic()

    def _redraw(self, line: str) -> None:
        room = shutil.get_terminal_size().columns - 1  # A line that wrapped could not be drawn over.
        self._stream.write(f"\r{line:{room}.{room}}\r", style_func=str, ending="")
        self._stream.flush()
