"""Where a run has got to. It is stored as JSON in `SyncRun.progress`, with each page."""

import json
from dataclasses import dataclass, fields
from typing import Any, Self

from pulling.models.sync_run import SyncRun
from scheduled_actions.engine import bulk


@dataclass
class Progress:
    server: int = 0  # `SyncState.server` when the run began.
    base_url: str = ""  # The account's.
    origins: list[str] | None = None  # Those that its pages may come from.
    rows: int | None = None  # How many it noted as unseen, or None if it is to remove none.
    has_rejections: bool = False  # Whether its scope has rejected records that a page may supersede.

    # The pass: one reading of the list, from its first page to its last.
    passes: int = 0
    is_second_pass: bool = False
    first_page: int = 0  # The count of pages before it.
    page: Any = None  # The `JobTemplate` of the page that is due, or None after the last.
    last_digest: int = 0  # Of the last page's records,
    alike: int = 0  # and how many pages in a row have had it.
    failure: str = ""  # Why the page that is due has failed.
    http_status: int | None = None  # That it failed with.
    is_reported: bool = False  # The page's pull has reported that failure.

    started: float | None = None  # By the provider's clock.
    newest: float | None = None
    token: str = ""

    removed_to: int = 0  # The last `UnseenRow` that has been dealt with.
    rewritten_to: int | None = None  # The same for `RejectedRecord`, while a retry writes those.

    @classmethod
    def of(cls, run: SyncRun) -> Self:
        stored = json.loads(run.progress or "{}")
        return cls(**{name: value for name, value in stored.items() if name in _NAMES})

    def save(self, run: SyncRun, *more: str) -> None:
        """Store it in a locked run, with the run's counts and any further fields."""
        bulk.update(SyncRun, [self.row_for(run, *more)])

    def row_for(self, run: SyncRun, *more: str) -> bulk.Values:
        run.progress = bulk.dumps(vars(self))
        return {name: getattr(run, name) for name in ("id", "progress", *SyncRun.COUNTS, *more)}


_NAMES = {field.name for field in fields(Progress)}
