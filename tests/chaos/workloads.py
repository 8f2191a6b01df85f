"""The work that has files of its own. The apps of another commit may lack what it needs.

A workload is made with the run's `random`, `orders` and `provider`. It has:

- `ask()`, which is called with each mix of work, always by one thread;
- `settle()`, which is called when the faults are over;
- `check(entries, arrivals, harm)`, which returns its breaches;
- `kinds`, its kinds of entry and request that the general checker is to leave alone.
"""

from django.utils.module_loading import import_string

import pulling
import scheduled_actions

HAS_BATCHED_HANDLERS = hasattr(pulling.Feed, "on_responses")
IS_POSSIBLE = {
    "tests.chaos.syncs.Syncs": hasattr(pulling, "Sync"),
    "tests.chaos.batched.BatchedHandlers": HAS_BATCHED_HANDLERS,
    "tests.chaos.keyed.KeyedTasks": hasattr(scheduled_actions, "task"),
    "tests.chaos.batches.Batches": hasattr(scheduled_actions, "batch"),
}


def make(random, orders, provider):
    return [import_string(path)(random, orders, provider) for path, is_possible in IS_POSSIBLE.items() if is_possible]
