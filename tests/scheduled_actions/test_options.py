from datetime import UTC, datetime

import pytest

from scheduled_actions import Action, CronTrigger, Retry
from scheduled_actions.models import ActionInstance
from tests.site.actions import Note, register

pytestmark = pytest.mark.django_db


def plain_function(context):
    pass


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"name": None}, "name"),
        ({"name": "  "}, "name"),
        ({"name": "x" * 201}, "name"),
        ({"name": "a\0b"}, "name"),
        ({"action": None}, "action"),
        ({"action": "os.system"}, "action"),
        ({"action": plain_function}, "action"),
        ({"action": Action}, "action"),
        ({"action": dict}, "action"),
        ({"parameters": {"at": datetime.now(UTC)}}, r"parameters\['at'\]"),
        ({"parameters": [1]}, "parameters"),
        ({"timeout": -1}, "timeout"),
        ({"timeout": "soon"}, "timeout"),
        ({"owners": ["ops@example.com", "not an address"]}, "owners"),
        ({"watchers": "a@example.com\nBcc: b@example.com"}, "watchers"),
        ({"listener": Note}, "listener"),
        ({"concurrency": "sometimes"}, "concurrency"),
        ({"priority": 2**63}, "priority"),
        ({"retry": 3}, "retry"),
        ({"retry": Retry(when=lambda error: True)}, "when"),
        ({"trigger": "* * * * *"}, "trigger"),
        ({"trigger": CronTrigger("0 0 30 2 *")}, "trigger would never fire"),
    ],
)
def test_a_bad_option_is_refused_by_name_and_nothing_is_stored(options, field):
    with pytest.raises(ValueError, match=field):
        register(**options)
    assert not ActionInstance.objects.exists()
