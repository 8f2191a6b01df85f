import enum
import json
import logging
from datetime import date, timedelta
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from logging_json import Logger, log_context
from logging_json.values import Limits

from .conflicts import log_conflicts

log = Logger("site.scores")


class Hostile:
    def __str__(self):
        raise RuntimeError

    __repr__ = __str__


def test_a_line_starts_with_the_ecs_envelope(either):
    output = either(environment="live")
    log.info("goal for %s", "Ajax", minute=41)
    line = output.line
    assert list(line)[:3] == ["@timestamp", "log.level", "message"]
    assert line["@timestamp"].endswith("Z")
    assert (line["log.level"], line["message"], line["labels"]) == ("info", "goal for Ajax", {"minute": "41"})
    assert (line["log.logger"], line["service.name"], line["service.environment"]) == ("site.scores", "scores", "live")
    assert line["ecs.version"]


@pytest.mark.parametrize(
    "name", ["component", "sport", "provider", "event_type", "player_id", "execution", "analytics_id", "class_name"]
)
def test_a_setter_gives_top_level_text_and_the_childs_value_wins(configure, name):
    output = configure()
    child = getattr(getattr(log, name)("parent"), name)(7)
    getattr(child, name)(None).info("x")
    assert output.line[name] == "7"


def test_ids_are_kept_per_provider_or_appended(either):
    output = either()
    child = log.event_id(1, provider=2).event_id(3, provider=2).event_id(4, provider="a.b").stage_id(5, provider=2)
    child = child.team_id(6, provider=2).team_id(None, provider=2).team_id(7, provider=2).team_id(8, provider=3)
    child.any_id("x").any_id("y").info("x")
    assert {name: value for name, value in output.line.items() if "_id_" in name} == {
        "event_id_prov_2": "3",
        "event_id_prov_a_b": "4",
        "stage_id_prov_2": "5",
        "team_id_prov_2_0": "6",
        "team_id_prov_2_1": "7",
        "team_id_prov_3_0": "8",
        "any_id_0": "x",
        "any_id_1": "y",
    }


def test_children_change_neither_their_parent_nor_each_other(configure):
    output = configure()
    parent = log.any_id("p")
    first, second = parent.any_id("a").bind(one=1), parent.any_id("b")
    for each in (first, second, parent):
        each.info("x")
    assert [(line.get("any_id_1"), line.get("labels")) for line in output.lines] == [
        ("a", {"one": "1"}),
        ("b", None),
        (None, None),
    ]


def test_a_call_beats_the_logger_which_beats_the_context(either):
    output = either()
    with log_context(a="context", b="context", c="context"):
        log.bind(b="bound", c="bound").info("x", c="call")
    assert output.line["labels"] == {"a": "context", "b": "bound", "c": "call"}


def test_a_site_declares_fields_of_its_own(configure):
    output = configure(fields=["tenant"])
    log.tenant(5).info("x")
    logging.getLogger("other").info("x", extra={"tenant": 6})
    assert [line["tenant"] for line in output.lines] == ["5", "6"]


def test_each_level_has_its_method(either):
    output = either(level="debug")
    for name in ("debug", "info", "warning", "error", "critical"):
        getattr(log, name)(name)
    log.log(logging.WARNING, "warning")
    log.log(" Info", "info")
    log.log(None, "error")
    assert len(output.lines) == 8
    assert all(line["log.level"] == line["message"] for line in output.lines)


def test_a_call_below_the_level_formats_nothing(configure):
    class Counted:
        calls = 0

        def __str__(self):
            Counted.calls += 1
            return ""

    output = configure(level="WARNING")
    log.info("%s", Counted(), value=Counted())
    log.event("a.b", "%s", Counted())
    assert (output.text, Counted.calls, log.is_enabled_for(logging.INFO)) == ("", 0, False)


@pytest.mark.parametrize("duration", [0.25, timedelta(milliseconds=250)])
def test_an_event_has_an_action_an_outcome_and_nanoseconds(either, duration):
    output = either()
    log.event("pull.ended", "%d", 500, level=logging.WARNING, outcome="failure", duration=duration, action="mine")
    line = output.line
    assert (line["event.action"], line["event.outcome"], line["event.duration"]) == (
        "pull.ended",
        "failure",
        25 * 10**7,
    )
    assert (line["log.level"], line["labels"]) == ("warning", {"action": "mine"})


def test_a_traceback_has_its_causes_and_no_local_variables(either):
    output = either()
    local = "".join(["hun", "ter2"])
    try:
        try:
            {}[len(local)]
        except KeyError as error:
            raise ValueError("bad") from error
    except ValueError:
        log.exception("could not parse")
    line = output.line
    assert (line["error.type"], line["error.message"]) == ("ValueError", "bad")
    assert "KeyError" in line["error.stack_trace"]
    assert local not in output.text


def test_the_standard_keywords_work(either):
    output = either()
    log.info("x", extra={"a": 1}, stack_info=True, stacklevel=1)
    log.exception("nothing is being handled")
    first, second = output.lines
    assert first["labels"] == {"a": "1"}
    assert "test_the_standard_keywords_work" in first["error.stack_trace"]
    assert "error.type" not in second


def test_values_are_written_as_people_would_search_for_them(configure):
    output = configure()
    colour = enum.Enum("Colour", {"RED": "red"}).RED
    log.info("x", a=True, b=Decimal("1.50"), c=date(2026, 1, 2), d=colour, e={"k": [1]}, f=b"bytes", g=None)
    assert output.line["labels"] == dict(a="true", b="1.50", c="2026-01-02", d="red", e='{"k": [1]}', f="bytes")  # noqa: C408


def test_each_path_has_one_type_and_the_envelope_stands(either):
    output = either()
    calls = log_conflicts()
    lines, types = output.lines, {}
    for line in lines:
        assert (line["message"], line["log.level"], line["service.name"]) == ("conflict", "info", "scores")
        labels = {f"labels.{name}": value for name, value in line.pop("labels", {}).items()}
        for path, value in (line | labels).items():
            types.setdefault(path, set()).add(type(value))
    assert len(lines) == calls
    assert all(kinds in ({str}, {int}) for kinds in types.values())
    assert not [path for path in types if any(other.startswith(f"{path}.") for other in types)]


def awkward_values():
    loop, deep = [], []
    loop += [loop, loop]
    for _ in range(5000):
        deep = [deep]
    return [Hostile(), {Hostile(): Hostile()}, loop, deep, 10**5000, "\ud800", b"\xff", {(1, 2): 3}, float("inf"), {}]


@pytest.mark.parametrize("value", awkward_values(), ids=lambda value: type(value).__name__)
def test_no_value_raises_or_loses_the_line(either, value):
    output = either()
    told = []
    teed = log.tee(lambda level, text: told.append(text))
    teed.bind(bound=value).event_id(value, provider=value).info(value, field=value)
    teed.info("%s and %d", value)
    teed.event("a.b", "%s", value, duration=value, outcome=value, level=value if type(value) is not int else 20)
    teed.error("x", exc_info=ValueError(value))
    with log_context(field=value):
        logging.getLogger("other").info(value, value, extra={"other": value})
    assert (len(output.lines), len(told)) == (5, 4)


def test_arguments_that_do_not_fit_are_appended(either):
    output = either()
    log.info("%d goals", "two")
    log.info("100%")
    log.info("%(team)s", {"team": "Ajax"})
    log.info("password=%d", "hunter2")
    messages = [line["message"] for line in output.lines]
    assert messages[:3] == ["%d goals [arguments: two]", "100%", "Ajax"]
    assert "hunter2" not in messages[3]


@settings(derandomize=True, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck))
@given(st.text(st.characters() | st.sampled_from("\n\r\x85\u2028%\ud800")), st.dictionaries(st.text(), st.text()))
def test_no_text_can_forge_a_line(configure, message, fields):
    output = configure()
    output.path.write_text("")
    log.info(message, **fields)
    assert output.line["log.logger"] == "site.scores"


def test_a_value_is_cut_at_32_kb_and_a_traceback_keeps_its_end(either, monkeypatch):
    output = either()
    monkeypatch.setattr(Limits, "line", 256_000)
    log.error("é" * 10**6, big="x" * 10**6, small="kept", exc_info=ValueError("x" * 10**6 + " the end"))
    line = output.line
    for text in (line["message"], line["labels"]["big"], line["error.message"], line["error.stack_trace"]):
        assert 31_000 < len(text.encode()) <= 32_000
    assert line["labels"]["small"] == "kept"
    assert line["error.stack_trace"].endswith("the end")


@pytest.mark.parametrize(("count", "size", "name"), [(40, 30_000, "f"), (20_000, 20, "f"), (20_000, 20, "any_id_")])
def test_a_line_is_cut_before_journald_would_split_it(configure, count, size, name):
    output = configure()
    log.component("scores").info("kept", **{f"{name}{number}": "\0" * size for number in range(count)})
    assert len(output.text.encode()) <= 48_000
    line = json.loads(output.text)
    assert (line["message"], line["component"], line["tags"]) == ("kept", "scores", ["cut"])


def test_a_tee_gets_masked_text_from_info_up_whatever_the_level(configure):
    output = configure(level="ERROR")
    told = []
    child = log.tee(lambda *call: told.append(call)).bind(bound=1)
    child.debug("unseen")
    child.info("got %s", "http://u:p@host/\0", rows=3, token="abc")
    child.error("failed", exc_info=ValueError("password=abc"))
    log.error("not through the tee")
    assert told == [(20, r"got http://***@host/\x00 rows=3 token=***"), (40, "failed\nValueError: password=***")]
    assert output.lines[0]["error.type"] == "ValueError"
    assert child.is_enabled_for(logging.INFO)


def test_a_failing_tee_is_reported_and_loses_no_line(configure):
    output = configure()
    log.tee(lambda level, text: 1 / 0).info("kept")
    assert [line.get("error.type", line["message"]) for line in output.lines] == ["ZeroDivisionError", "kept"]
