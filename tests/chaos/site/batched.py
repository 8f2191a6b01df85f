"""A feed that handles many responses at once."""

from tests.chaos.site.feeds import Light, die, subject
from tests.chaos.site.models import Entry, note


class Spoiled(Exception):
    pass


class Batched(Light):
    """It writes for all its responses, and only then meets those that raise or that kill its worker."""

    def on_responses(self, responses):
        subjects = [subject(response.request) for response in responses]
        Entry.objects.bulk_create(Entry(kind=kind, number=number, what="done") for kind, number in subjects)
        note("call", len(responses), "responses")
        for kind, number in subjects:
            if kind == "poison":
                die(kind, number)
            if kind == "spoiled":
                raise Spoiled(number)
