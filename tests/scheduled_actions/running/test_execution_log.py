import pytest

from logging_json import log_context
from logging_json.testing import capture
from scheduled_actions.testing import drain
from tests.scheduled_actions.helpers import behaviour, run, scripted
from tests.site.actions import register

pytestmark = pytest.mark.django_db


def test_the_log_keeps_its_start_and_its_end_with_secrets_masked():
    def chatter(context):
        context.log.info("first %s", "https://user:hunter22@example.com/?api_key=hunter22")
        for number in range(5000):
            context.log.warning("line %d \0 %s", number, "." * 50)
        context.progress(3, 10)

    execution = run(chatter)
    assert "first" in execution.log
    assert "line 4999" in execution.log
    assert "lines left out" in execution.log
    assert "hunter22" not in execution.log
    assert len(execution.log) < 80_000
    assert (execution.progress_done, execution.progress_total) == (3, 10)


def test_the_callers_log_context_follows_the_run_and_no_other():
    behaviour["run"] = lambda context: context.log.info("inside")
    instance = register(action=scripted, concurrency="allow")
    with log_context(match=7):
        instance.execute()
    instance.execute()
    with capture() as lines:
        drain()
    assert [line.get("labels", {}).get("match") for line in lines if line["message"] == "inside"] == ["7", None]


@pytest.mark.parametrize("total", ["", [], -1, float("nan")])
def test_bad_progress_is_refused_at_the_call(total):
    assert "total must be" in run(lambda context: context.progress(1, total)).error
