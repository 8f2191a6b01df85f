import json

import pytest

from scheduled_actions.models import Job
from scheduled_actions.running.payload import ExecutionPayload
from scheduled_actions.testing import drain
from tests.scheduled_actions.helpers import behaviour, scripted
from tests.site.actions import register

pytestmark = pytest.mark.django_db


def test_keys_that_a_newer_version_put_in_a_payload_are_ignored():
    behaviour["run"] = lambda context: context.parameters
    execution = register(action=scripted).execute({"size": 3})
    Job.objects.update(payload=json.dumps(json.loads(Job.objects.get().payload) | {"newer": 1}))
    drain()

    execution.refresh_from_db()
    assert (execution.status, execution.result) == ("completed", {"size": 3})


@pytest.mark.parametrize("was_held", [False, True])
def test_an_actions_payload_has_only_keys_that_the_released_version_reads(was_held):
    payload = ExecutionPayload("a.B", "2030-01-01T00:00:00+00:00", {"size": 3}, was_held=was_held)

    assert json.loads(payload.dumps()) == {"action": "a.B", "slot": payload.slot, "parameters": {"size": 3}}
    assert payload.dumps().startswith(payload.prefix())
    assert ExecutionPayload.read(payload.dumps()) == payload
