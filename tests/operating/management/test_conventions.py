import pytest
from django.core.management import CommandError, call_command

from scheduled_actions.operating import command
from tests.operating.commands import run
from tests.operating.scene import SECRET, register
from tests.site.feeds import Recording


def test_every_view_prints_a_table_or_json_and_no_secret(scene):
    lines = [
        *(
            f"actions {verb}"
            for verb in ("list", "executions", f"show {scene.report.pk}", f"execution {scene.completed.pk}")
        ),
        *(
            f"pulls {verb}"
            for verb in ("list", "feeds", "providers", "accounts", "queue", "history", f"show {scene.lost.pk}")
        ),
        *(f"polls {verb}" for verb in ("list", f"show {scene.poll.pk}", f"show {scene.polled.pk}")),
        *(f"syncs {verb}" for verb in ("list", f"show {scene.unforced.pk}", f"rejections {scene.rejecting.pk}")),
        *(f"workflows {verb}" for verb in ("list", "events", "show order-1", f"show {scene.failed.pk}")),
    ]

    for line in lines:
        table, data = run(line), run(f"{line} --json")
        assert (table.code, data.code) == (0, 0), line
        assert len(table.out.splitlines()) > 1, line
        assert data.json(), line
        assert SECRET not in table.out + data.out, line


def test_a_mistake_exits_non_zero_and_names_its_cause(scene):
    register("sync")
    mistakes = {
        "actions run nothing": "No instance is named nothing",
        "actions run sync": "could be",
        "actions run off": "is disabled",
        "actions run prices/sync --parameters {": "not JSON",
        "actions run prices/sync --delay soon": "delay",
        f"actions cancel --execution {scene.completed.pk}": "does not apply",
        f"actions execution {10**30}": "There is no execution",
        "actions execution abc": "'abc' is not a number",
        "actions list --limit 0": "--limit",
        "pulls cancel": "Say which",
        "pulls cancel --queued": "--queued takes",
        "pulls disable nothing": "No schedule has the key nothing",
        "pulls disable --provider os.system": "No provider is named",
        "pulls reschedule silent --every 0": "every",
        "pulls disable own": "3 accounts have the key own",
        "pulls disable --provider Keyed --account nobody": "Keyed has no account nobody",
        "pulls remove Keyed": "--account",
        "polls cancel 0": "There is no poll",
        "syncs run Recording": "No sync is named Recording",
        "syncs run issues --account 7": "repo is required",
        "syncs run issues --account 7 --keywords site": "neither NAME=TEXT nor",
        "syncs run issues --account 7 --keywords repo=site full=1": "takes no full",
        "syncs run issues --keywords account=7 repo=site": "--account",
        f"syncs force {scene.rejecting.pk}": "did not stop at too many",
        "syncs retry --sync issues --wait": "one run",
        "workflows cancel": "Say which",
        "workflows retry order-1": "does not apply",
        "workflows start os.system": "No workflow is named",
        """workflows start listener --state '{"times": "many"}'""": "times",
        """workflows start listener --state '{"tiems": 1}'""": "no field tiems",
        "workflows trigger @ended": "type may not",
    }

    for line, words in mistakes.items():
        outcome = run(line)
        assert outcome.code, line
        assert words in outcome.err, line


def test_long_work_reports_its_progress_beside_the_output(db, monkeypatch):
    monkeypatch.setattr(command, "BATCH", 4)
    Recording.pull_many([f"/{number}" for number in range(10)])

    outcome = run("pulls cancel --queued --feed Recording --json")

    assert outcome.json()["changed"] == 10
    assert outcome.err.splitlines() == ["4 of 10", "8 of 10", "10 of 10"]


def test_stored_text_cannot_drive_the_terminal(db):
    instance = register("red \x1b[31m")

    assert "\x1b" not in run("actions list").out + run(f"actions show {instance.pk}").out


@pytest.mark.parametrize(
    "words", [["pulls", "cancel", "--feed=Light", "--prefix="], ["workflows", "cancel", "--step="]]
)
def test_an_empty_filter_is_refused(words):
    with pytest.raises(CommandError, match="empty"):
        call_command(*words)
