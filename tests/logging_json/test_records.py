"""What a site's other handlers get."""

import logging
import logging.handlers

import pytest
import structlog

from logging_json import Logger
from logging_json.errors import without_secrets

SECRET = "".join(["hun", "ter2"])


def listen(name=None):
    handler = logging.handlers.BufferingHandler(100)
    logging.getLogger(name).addHandler(handler)
    return handler.buffer


def test_caplog_gets_a_masked_record_with_fields_and_the_callers_place(caplog):
    with caplog.at_level(logging.INFO):
        Logger("site").component("scores").info("got %s", f"/?token={SECRET}", minute=41, password=SECRET, name="x")
    (record,) = caplog.records
    assert (record.name, record.getMessage(), record.pathname) == ("site", "got /?token=***", __file__)
    assert (record.component, record.minute, record.password) == ("scores", 41, "***")


def test_a_handler_added_later_gets_the_next_line(configure):
    output = configure()
    log = Logger("site")
    log.info("before")
    records = listen()
    log.info("after %d", 1)
    assert [(record.msg, record.args) for record in records] == [("after %d", (1,))]
    assert len(output.lines) == 2


def test_a_replaced_callhandlers_sees_the_line_as_sentry_needs(configure, monkeypatch):
    configure()
    seen = []
    monkeypatch.setattr(logging.Logger, "callHandlers", lambda logger, record: seen.append(record.getMessage()))
    Logger("site").error("seen")
    assert seen == ["seen"]


def test_filters_and_a_handlers_level_are_obeyed(configure):
    output = configure()
    (handler,) = logging.root.handlers
    handler.setLevel(logging.WARNING)
    Logger("site").info("too low")
    handler.addFilter(lambda record: setattr(record, "added", 1) or record.msg != "filtered")
    Logger("site").error("filtered")
    Logger("site").error("kept")
    assert (output.line["message"], output.line["labels"]) == ("kept", {"added": "1"})


def test_a_sites_own_record_factory_is_kept(configure):
    def factory(*args, **kwargs):
        record = logging.LogRecord(*args, **kwargs)
        record.region = "eu"
        return record

    logging.setLogRecordFactory(factory)
    output = configure()
    records = listen()
    logging.getLogger("site").info("token=%s", SECRET)
    Logger("site").info("token=%s", SECRET)
    assert [line["labels"] for line in output.lines] == [{"region": "eu"}] * 2
    assert [record.getMessage() for record in records] == ["token=***"] * 2


@pytest.mark.parametrize("get_logger", [Logger, logging.getLogger, structlog.get_logger])
def test_other_handlers_never_see_a_secret_even_in_the_exception(configure, get_logger):
    output = configure()
    records = listen()
    error = ExceptionGroup("several", [OSError(f"http://u:{SECRET}@host/")])
    error.__cause__ = KeyError(f"password={SECRET}")
    get_logger("site").error("token=%s", SECRET, exc_info=error, extra={"headers": {"Cookie": SECRET}})
    (record,) = records
    assert SECRET not in repr(vars(record)) + output.text
    shown = logging.Formatter().formatException(record.exc_info)
    assert "OSError: http://***@host/" in shown
    assert "KeyError: 'password=***'" in shown
    assert SECRET in str(error.__cause__)


def test_what_the_caller_hides_is_hidden_in_the_message_of_a_group_too():
    error = ExceptionGroup("refused opaque", [ValueError("refused opaque")])
    _, shown, _ = without_secrets((type(error), error, None), lambda text: text.replace("opaque", "***"))
    assert (shown.message, str(shown.exceptions[0])) == ("refused ***", "refused ***")


def test_an_exception_with_no_secret_is_passed_on_as_it_is(configure):
    configure()
    records, error = listen(), ValueError("plain")
    Logger("site").error("x", exc_info=error)
    assert records[0].exc_info[1] is error


def test_arguments_stay_apart_when_masking_each_is_enough(configure):
    configure()
    records = listen()
    logging.getLogger("uvicorn.access").info("%s %s %d", "GET", f"/?token={SECRET}", 200)
    assert records[0].args == ("GET", "/?token=***", 200)


def test_a_failing_handler_does_not_raise(configure, capsys):
    output = configure()
    logging.root.addHandler(logging.Handler())
    Logger("site").info("kept")
    assert output.line["message"] == "kept"
    assert "NotImplementedError" in capsys.readouterr().err
