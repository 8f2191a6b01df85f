import io
import json
import logging
import os
import pty
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest
import structlog

import logging_json
from logging_json import Logger
from logging_json.testing import capture


def run_site(code, **settings):
    """Run code in a new process, as a site with only these settings, and return its log lines and its output."""
    start = f"""
        import sys, logging_json
        LOGGING = logging_json.config(service="scores")
        assert not {{"django", "structlog"}} & set(sys.modules)
        import django, django.conf
        django.conf.settings.configure(SECRET_KEY="x", DEBUG=True, LOGGING=LOGGING, **{settings!r})
        django.setup()
    """
    program = textwrap.dedent(start) + textwrap.dedent(code)
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stderr.splitlines()], done.stdout


def test_the_app_works_alone_and_every_logger_writes_each_line_once():
    lines, output = run_site(
        """
        import logging, warnings, structlog
        from django.core.management import call_command
        logging_json.Logger("ours").info("ours")
        structlog.get_logger().info("%s", "structlog", a=1)
        for name in ("plain", "django.request", "django.server"):
            logging.getLogger(name).warning(name)
        warnings.warn("careful")
        call_command("log_index_template", "logs-*")
        assert not {"scheduled_actions", "django_q"} & set(sys.modules)
        """,
        INSTALLED_APPS=["logging_json"],
    )
    names = ["ours", "__main__", "plain", "django.request", "django.server", "py.warnings"]
    assert [line["log.logger"] for line in lines] == names
    assert (lines[1]["message"], lines[1]["labels"]) == ("structlog", {"a": "1"})
    template = json.loads(output)
    assert template["index_patterns"] == ["logs-*"]
    assert set().union(*lines) <= set(template["template"]["mappings"]["properties"])


def test_lines_are_written_on_a_system_without_fork(configure, monkeypatch):
    for name in ("fork", "register_at_fork", "uname"):
        monkeypatch.delattr(os, name)
    output = configure()
    Logger("site").info("goal")
    assert output.line["host.name"]


def test_the_context_follows_a_django_q_task_to_its_worker_and_no_further():
    lines, _ = run_site(
        """
        import multiprocessing
        from django_q.queues import Queue
        from django_q.signing import SignedPackage
        from django_q.tasks import async_task
        from django_q.worker import worker

        tasks = Queue()

        class Broker:
            list_key = "test"
            def enqueue(self, package):
                tasks.put(SignedPackage.loads(package))

        def work(name):
            import structlog
            logging_json.Logger("work").info(name)
            structlog.contextvars.bind_contextvars(left="behind")
            if name == "first":
                raise ValueError

        process = multiprocessing.get_context("fork").Process(
            target=worker, args=(tasks, Queue(), multiprocessing.Value("f", -1))
        )
        process.start()
        with logging_json.log_context(match=7):
            async_task(work, "first", broker=Broker(), task_name="one")
        async_task(work, "second", broker=Broker(), task_name="two")
        tasks.put("STOP")
        process.join()
        """,
        INSTALLED_APPS=["logging_json", "django_q"],
        Q_CLUSTER={"timeout": 60, "retry": 90},
    )
    first, second = (line["labels"] for line in lines if line["log.logger"] == "work")
    assert (first["match"], first["task_name"]) == ("7", "one")
    assert set(second) == {"task_id", "task_name"}
    assert lines[-1]["log.logger"] == "django-q"
    assert "labels" not in lines[-1]


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("level", "loud"),
        ("levels", {"a": None}),
        ("format", "xml"),
        ("stream", "/var/log/site"),
        ("fields", ["error"]),
        ("fields", ["info"]),
        ("fields", ["a.b"]),
        ("max_value_bytes", 0),
        ("max_line_bytes", "big"),
    ],
)
def test_a_bad_option_is_refused_by_name(option, value):
    with pytest.raises(ValueError, match=option):
        logging_json.config(**{option: value})


def test_levels_are_read_as_people_type_them(configure):
    output = configure(level=" warning ", levels={"site.chatty": "10"})
    Logger("site.chatty").debug("kept")
    Logger("site").info("dropped")
    assert output.line["message"] == "kept"


def test_a_stream_needs_no_file_descriptor(configure):
    stream = io.StringIO()
    configure(stream=stream)
    Logger("site").info("é")
    assert json.loads(stream.getvalue())["message"] == "é"


@pytest.mark.parametrize("form", ["json", "console"])
def test_a_stream_needs_only_write_and_flush(configure, form):
    written = []
    configure(format=form, stream=SimpleNamespace(write=written.append, flush=lambda: None))
    Logger("site").info("goal")
    assert "goal" in written[0]


def test_a_sites_own_structlog_configuration_is_kept_and_read(configure):
    configure()
    ours = structlog.get_config()
    processors = [structlog.stdlib.ProcessorFormatter.wrap_for_formatter]
    structlog.configure(processors, logger_factory=logging.getLogger)
    try:
        output = configure()
        structlog.get_logger("site").info("goal", token="abc")
        assert structlog.get_config()["processors"] == processors
    finally:
        structlog.configure(**ours)
    assert (output.line["message"], output.line["labels"]) == ("goal", {"token": "***"})


def test_the_console_form_is_masked_and_cannot_be_forged(either):
    output = either(format="console")
    Logger("site").error("a\nb\x1b[0m", token="abc", exc_info=ValueError("bad"))
    first, second = output.text.splitlines()
    assert first.endswith(r"error    a\nb\x1b[0m [site] token=***")
    assert second == "    ValueError: bad"


def test_the_console_form_is_coloured_on_a_terminal(configure, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    screen, terminal = pty.openpty()
    with open(screen, "rb"), open(terminal, "w") as stream:
        configure(format="console", stream=stream)
        Logger("site").info("goal")
        assert b"\x1b[32minfo" in os.read(screen, 1000)


def test_capture_collects_lines_below_the_level_and_then_stops(configure):
    configure(level="ERROR")
    with capture() as lines:
        Logger("site").event("goal.scored", "goal", token="abc")
        logging.getLogger("other").debug("plain")
    Logger("site").error("later")
    assert lines.messages == ["goal", "plain"]
    (line,) = lines.events("goal.scored")
    assert (line["service.name"], line["labels"]) == ("scores", {"token": "***"})
    assert logging.root.level == logging.ERROR
