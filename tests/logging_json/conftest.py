import json
import logging
import logging.config

import pytest
import structlog

import logging_json
from logging_json import Logger, fields, masking
from logging_json.values import Limits


class Output:
    def __init__(self, path):
        self.path = path

    @property
    def text(self):
        return self.path.read_text()

    @property
    def lines(self):
        return [json.loads(line) for line in self.text.splitlines()]

    @property
    def line(self):
        (line,) = self.lines
        return line


@pytest.fixture(autouse=True)
def no_remembered_secrets(monkeypatch):
    for name, value in {"_remembered": {}, "_spellings": (), "shortest": float("inf"), "harmless": set()}.items():
        monkeypatch.setattr(masking, name, value)


@pytest.fixture
def configure(tmp_path, monkeypatch):
    """Give a function that applies `config()` as Django does. Called in a test, it removes pytest's handlers."""
    loggers = [logging.getLogger(name) for name in (None, "django", "django.server", "django-q")]
    states = [(logger.handlers[:], logger.level, logger.propagate) for logger in loggers]
    factory, declared = logging.getLogRecordFactory(), set(fields.declared)
    monkeypatch.setattr(Limits, "value", Limits.value)
    monkeypatch.setattr(Limits, "line", Limits.line)
    structlog.contextvars.clear_contextvars()
    logging.captureWarnings(False)

    with (tmp_path / "log").open("a") as stream:

        def configure(**options):
            logging.config.dictConfig(logging_json.config(**{"service": "scores", "stream": stream} | options))
            return Output(tmp_path / "log")

        yield configure

    for logger, (handlers, level, propagate) in zip(loggers, states, strict=True):
        logger.handlers, logger.propagate = handlers, propagate
        logger.setLevel(level)
    for name in fields.declared - declared:
        delattr(Logger, name)
    fields.declared &= declared
    fields.declare([])
    logging.setLogRecordFactory(factory)
    logging.captureWarnings(False)
    structlog.contextvars.clear_contextvars()


@pytest.fixture(params=["alone", "beside another handler"])
def either(request, configure):
    """As `configure`, once for each road that a line can take: with no record made, and with one."""

    def either(**options):
        output = configure(**options)
        if request.param != "alone":
            logging.root.addHandler(logging.NullHandler())
        return output

    return either
