import pytest

from pulling.testing import in_turn, respond
from scheduled_actions.testing import drain
from tests.pulling.helpers import statuses
from tests.site.feeds import Conditional
from tests.site.models import Write

pytestmark = pytest.mark.django_db


def tagged(request):
    return 304 if "If-None-Match" in request.headers else (200, request.url, {"ETag": '"1"'})


def pull_again_and_again(times, **options):
    for _ in range(times):
        Conditional.pull("/current", **options)
        drain()


@pytest.mark.parametrize("origin", ["", "http://elsewhere.test"])
def test_a_validator_goes_only_to_the_url_that_gave_it(origin):
    moves = in_turn(*[(302, "", {"Location": f"{origin}/match/{number}"}) for number in (1, 1, 2, 2)])
    with respond({"/current": moves, "/match/1": tagged, "/match/2": tagged}) as sent:
        pull_again_and_again(4)
    assert [write.value[-7:] for write in Write.objects.order_by("pk")] == ["match/1", "match/2"]
    assert [request.path for request in sent if "If-None-Match" in request.headers] == ["/match/1", "/match/2"]
    assert set(statuses()) == {"succeeded"}


def test_a_304_from_a_url_that_was_given_no_validator_is_an_error():
    with respond({"/current": in_turn(tagged, (302, "", {"Location": "/other"})), "/other": 304}):
        pull_again_and_again(2)
    assert statuses() == ["succeeded", "failed"]


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
@pytest.mark.parametrize("answer", [tagged, (303, "", {"Location": "/result"})])
def test_only_a_get_is_conditional(method, answer):
    with respond({"/current": answer, "/result": tagged}):
        pull_again_and_again(2, method=method)
    assert Write.objects.count() == 2
