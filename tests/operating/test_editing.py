import pytest

from scheduled_actions.operating.editing import unmask

A, B = {"host": "a", "password": "first-secret"}, {"host": "b", "password": "second-secret"}

STORED = {"hosts": [A, B], "headers": [["Authorization", "third-secret"]], "token": "fourth"}


def test_a_secret_follows_its_item_through_a_reordered_list():
    hosts = [{"host": host, "password": "***"} for host in "ba"]
    assert unmask({"hosts": hosts, "token": "***"}, STORED) == {"hosts": [B, A], "token": "fourth"}


@pytest.mark.parametrize(
    "given", [{"headers": [["x", "***"]]}, {"hosts": [{"host": "c", "password": "***"}]}, {"db_token": "***"}]
)
def test_a_mask_that_has_been_moved_is_refused(given):
    with pytest.raises(ValueError, match="type its secret again"):
        unmask(given, STORED)
