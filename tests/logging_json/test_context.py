import asyncio
import json
import logging
import threading
from contextvars import Context

import pytest
import structlog
from structlog.contextvars import bind_contextvars, bound_contextvars, get_contextvars

from logging_json import Logger, log_context
from logging_json.context import _structlog_variables, dump_context, job_context

log = Logger("site")


def test_the_context_is_on_every_loggers_lines_until_the_block_ends(configure):
    output = configure()
    with pytest.raises(KeyError), log_context(match=7), log.event_id(5, provider=2).context():  # noqa: PT012
        for logger in (log, logging.getLogger("site"), structlog.get_logger("site")):
            logger.info("inside")
        raise KeyError
    log.info("outside")
    found = [(line.get("labels"), line.get("event_id_prov_2")) for line in output.lines]
    assert found == [({"match": "7"}, "5")] * 3 + [(None, None)]


def test_the_innermost_binding_wins_whichever_library_made_it(configure):
    output = configure()
    with log_context(match=1):
        bind_contextvars(match=2)
        with log_context(match=3):
            log.info("x")
        log.info("x")
    assert [line["labels"]["match"] for line in output.lines] == ["3", "2"]


def test_threads_and_tasks_do_not_share_a_context(configure):
    output = configure()

    async def work(number):
        with log_context(number=number):
            await asyncio.sleep(0)
            log.info("%s", number)

    async def both():
        await asyncio.gather(work(1), work(2))

    thread = threading.Thread(target=asyncio.run, args=[both()])
    with log_context(outer=True):
        thread.start()
        thread.join()
    assert [line["labels"] for line in output.lines] == [{"number": "1"}, {"number": "2"}]


def test_a_job_gets_the_dumped_context_and_nothing_else(configure):
    output = configure()
    assert dump_context() == ""
    bind_contextvars(request_id="r1")
    with log_context(match=7, password="hunter2"):
        dumped = dump_context()
    bind_contextvars(request_id="r2", former=1)
    with log_context(outer=1):
        with job_context(dumped, execution=9, match=None):
            bind_contextvars(leaked=1)
            log.info("in the job")
            assert json.loads(dump_context())["http.request.id"] == "r1"
        log.info("after it")
    inside, after = output.lines
    assert "hunter2" not in dumped
    assert (inside["http.request.id"], inside["execution"]) == ("r1", "9")
    assert inside["labels"] == {"match": "7", "password": "***", "leaked": "1"}
    assert (after["http.request.id"], after["labels"]) == ("r2", {"former": "1", "outer": "1"})
    assert get_contextvars() == {"request_id": "r2", "former": 1}


@pytest.mark.parametrize(
    "stored", ["", None, "{", "[1]", "null", "\ud800", '{"message": {"a": 1}, "event.duration": "x"}']
)
def test_bad_stored_text_loses_no_line(configure, stored):
    output = configure()
    with job_context(stored, execution=9):
        log.info("kept")
    assert (output.line["message"], output.line["execution"]) == ("kept", "9")


def test_a_dump_is_bounded_and_keeps_the_ids():
    with log_context(big="x" * 30_000, **{f"field{n}": "y" * 50 for n in range(500)}, request_id="r1", match=7):
        dumped = dump_context()
    assert len(dumped.encode()) <= 4096
    assert json.loads(dumped).items() >= {"http.request.id": "r1", "match": "7"}.items()


def test_structlogs_private_table_is_live_and_agrees_with_its_public_interface():
    table = _structlog_variables()
    with bound_contextvars(first_bound_here=7):
        assert table["structlog_first_bound_here"].get() == get_contextvars()["first_bound_here"] == 7
    assert table["structlog_first_bound_here"].get() is ...
    assert Context().run(table["structlog_first_bound_here"].get) is ...
