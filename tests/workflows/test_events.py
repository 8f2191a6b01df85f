import enum
from dataclasses import dataclass

import pytest

import workflows
from scheduled_actions.testing import drain
from tests.site.workflows import Listener, note, notes
from tests.workflows.helpers import queued, started
from workflows import Work, trigger

pytestmark = pytest.mark.django_db
KEYS = [None, "", " ", "None", "a", "A", "a ", "á", "7", "😀"]


@pytest.mark.parametrize("first", [True, False])
def test_events_match_on_type_and_key_exactly(first):
    for _ in range(2):
        if first := not first:
            for number, key in enumerate(KEYS):
                trigger("PING", "wrong", key=key)
                trigger("ping", number, key=7 if key == "7" else key)
        else:
            for number, key in enumerate(reversed(KEYS)):
                workflows.start(Listener(f"unit {len(KEYS) - number - 1}", key))
        drain()

    assert [notes(f"unit {number}") for number in range(len(KEYS))] == [[number] for number in range(len(KEYS))]
    assert queued() == ["wrong"] * len(KEYS)


class Kind(enum.Enum):
    PAID = 1


class Other(enum.Enum):
    PAID = 1
    PING = "ping"


@dataclass
class Typed(Work):
    def start(self):
        return self.pause_for(Kind.PAID, then=self.paid)

    def paid(self, event):
        note("paid", [event.type == Kind.PAID, event.type != Other.PAID, event.type, event.data])


def test_an_enum_member_is_a_type_of_its_own_or_stands_for_its_text():
    started(Typed())
    started(Listener())
    for kind in (*Other, Kind.PAID):
        trigger(kind, str(kind))
    drain()

    assert notes("paid") == [[True, True, "Kind.PAID", "Kind.PAID"]]
    assert (notes("heard"), queued()) == (["Other.PING"], ["Other.PAID"])
