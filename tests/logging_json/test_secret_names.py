import pytest

import logging_json
from logging_json import Logger, secret_names
from logging_json.masking import mask, mask_data
from logging_json.testing import capture


@pytest.mark.parametrize("name", ["card_number", "cardNumber", "cvv", "CVV2", "card_cvc"])
def test_card_details_are_masked(name):
    assert mask_data({name: "4242"}) == {name: "***"}


def test_a_site_adds_its_own_names_even_after_they_were_logged(monkeypatch):
    monkeypatch.setattr(secret_names, "_own", set())
    log = Logger("site")
    with capture() as lines:
        log.info("locker_word=abcd", locker_word="abcd")
        logging_json.config(secret_names=["locker_word"])
        log.info("locker_word=abcd", locker_word="abcd")

    assert ["abcd" in str(line) for line in lines] == [True, False]
    assert (mask("LockerWord: abcd"), mask_data({"my_locker_word": 1})) == (
        "LockerWord: ***",
        {"my_locker_word": "***"},
    )


def test_a_name_with_no_letters_is_refused():
    with pytest.raises(ValueError, match="secret_names"):
        logging_json.config(secret_names=[""])
