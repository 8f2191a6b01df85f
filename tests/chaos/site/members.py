"""The members of batches, and the callback that writes down what it finds."""

import json

from scheduled_actions import Retry, task
from scheduled_actions.models import Execution
from tests.chaos.site.feeds import Light, subject
from tests.chaos.site.models import Entry, note

FAILS_EVERY = 5


class Refused(Exception):
    pass


@task(retry=Retry(times=20, delay=0.05, max_delay=0.2, when=ConnectionError))
def part(number):
    if number % FAILS_EVERY == 0:
        raise Refused


class Member(Light):
    """Its number is its batch's. Each response asks for one more member."""

    deduplicate = False

    def on_response(self, response):
        _, number = subject(response.request)
        note("member", number, "succeeded")
        part.enqueue(number)

    def on_error(self, request, error):
        note(*subject(request), "failed")


def ends_of(number):
    """Return how each of a batch's handled pulls and each of its tasks stands, by their own rows."""
    pulls = Entry.objects.filter(kind="member", number=number).values_list("what", flat=True)
    tasks = Execution.objects.filter(action=part.path, parameters__number=number).values_list("status", flat=True)
    return sorted([*(f"pull {what}" for what in pulls), *(f"task {status}" for status in tasks)])


def sum_up(batch):
    number = int(batch.name)
    ends = ends_of(number)
    live = sum(end in ("task queued", "task running") for end in ends)
    note("batch", number, "then " + json.dumps([list(batch.counts.values()), len(ends), live]))
