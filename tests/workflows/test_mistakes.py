"""Mistakes are refused where they are made, with a message that says what to do."""

from dataclasses import dataclass

import pytest
from django.db.models.signals import post_save

import workflows
from pulling import Poll
from scheduled_actions.durations import to_seconds
from tests.site.models import Write
from tests.site.workflows import Listener, charge
from workflows import Retry, Work, state
from workflows.events import key_name
from workflows.work import find_step, works


def fetch(timeout=5):
    pass


class Demanding(Listener):
    def needy(self, event, more):
        pass


class Undecorated(Listener):
    account: str = ""


@dataclass
class Clashing(Work):
    done: bool

    def done(self):
        pass


work = Demanding()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: workflows.trigger("ping", key=Write(pk=1)), "key cannot be a Write"),
        (lambda: work.pause_for("ping", key=object(), then=work.late), "key cannot be a object"),
        (lambda: workflows.connect(post_save, "ping", queue=True, key=lambda instance: 1), r"key .* add \*\*_"),
        (lambda: work.pause_for("ping", then=work.needy), "needy may need only self and the event"),
        (lambda: work.call(charge, amount=1, amuont=1, then=work.late), "amuont"),
        (lambda: work.call(charge, then=work.late), "amount"),
        (lambda: work.call(fetch, timeout=1, then=work.late), "timeout is an option of call"),
        (lambda: work.call(fetch, retry=Retry(when=(OSError, KeyError)), then=work.late), "one class, not a tuple"),
        (lambda: work.pause_for(Poll(fetch), then=work.late), r"\.execute\(\)"),
        (lambda: state.dump(Listener(times="many")), "Listener.times .* as int"),
        (lambda: state.dump(Listener(times="7")), "Listener.times .* as int"),
        (lambda: state.dump(Clashing(True)), "both a field and a step"),
        (lambda: state.dump(Undecorated()), "add @dataclass"),
        (lambda: to_seconds("one week", "delay"), '\'one week\' .*"15m", "1d"'),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(db, mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_a_missing_step_suggests_an_alias():
    with pytest.raises(LookupError, match="step_aliases"):
        find_step("tests.site.workflows.Listener", "gone")


def test_white_space_is_a_key_like_any_other():
    assert key_name("\t") == "\t"


def test_a_class_with_slots_is_registered_once_at_start_up(monkeypatch):
    monkeypatch.setattr(works, "closed", False)
    monkeypatch.setattr(works, "defined", {})

    @dataclass(slots=True)
    class Slotted(Work):
        number: int = 1

    assert list(works.defined.values()) == [Slotted]


def test_an_async_step_is_refused_when_its_class_is_defined():
    with pytest.raises(ValueError, match=r"Eager\.start is async"):

        class Eager(Work):
            async def start(self):
                pass
