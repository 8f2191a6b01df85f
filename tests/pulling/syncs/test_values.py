from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pytest

from pulling import Sync
from tests.pulling.syncs.helpers import Forge, finish, variant
from tests.site.models import Country, Product

pytestmark = pytest.mark.django_db
NOON = datetime(2027, 1, 2, 12, tzinfo=UTC)


class Products(Sync):
    model = Product
    key = "sku"

    def row(self, record):
        return record


RIGHT = {
    "stock": [(12, 12), ("12", 12), (12.0, 12), ("12.0", 12), (" 12 ", 12), ("", None), (None, None), (0, 0)],
    "price": [(each, Decimal("12.50")) for each in (12.5, "12.5", "12.500", 12.500000000000002)],
    "weight": [("1e3", 1000.0), (2, 2.0), (0.1, 0.1)],
    "active": [("true", True), ("False", False), (1, True), ("0", False), ("yes", True)],
    "name": [(12, "12"), (None, ""), (True, "true"), ("007", "007"), (" Zoë 🙂 %s\\ ", " Zoë 🙂 %s\\ ")],
    "sold_at": [
        *[(each, NOON) for each in ("2027-01-02T12:00:00Z", "2027-01-02T13:00:00+01:00", "2027-01-02T07:00:00-0500")],
        *[(each, NOON) for each in (1798891200, 1798891200000, "1798891200", "1798891200000", 1798891200.0)],
        *[(each, NOON) for each in ("Sat, 02 Jan 2027 12:00:00 GMT", "2027-01-02 12:00:00 UTC", "20270102T120000Z")],
        *[(each, NOON) for each in ("2027-01-02T12:00:00", "2027/01/02 13:00:00 +0100", " 2027-01-02T12:00Z", NOON)],
        ("2027-01-02T12:00:00.1234567Z", NOON.replace(microsecond=123456)),
        ("1701011201123", datetime(2023, 11, 26, 15, 6, 41, 123000, tzinfo=UTC)),
        ("", None),
    ],
    "sold_on": [
        (each, date(2027, 1, 2))
        for each in ("2027-01-02", "20270102", "2027-01-02T23:30-05:00", 1798891200, "2 Jan 2027", "January 2, 2027")
    ],
    "opens": [("09:30", time(9, 30))],
    "lasts": [("PT1M", timedelta(minutes=1)), (90, timedelta(seconds=90))],
    "code": [(UUID(int=7).hex.upper(), UUID(int=7))],
    "extra": [({"a": [1, None, 0.1, 2**62]}, {"a": [1, None, 0.1, 2**62]}), ("", ""), ([], []), (None, None)],
    "size": [("S", "S"), (None, "")],
    "country": [("fr", "fr"), (Country("fr"), "fr"), (None, None), ("", None)],
    "tags": [("a,b", ["a", "b"]), (["a"], ["a"])],
}
WRONG = [
    ("stock", 12.5, "fractional"),
    ("stock", "1,234", "integer"),
    ("stock", -1, "greater than or equal to 0"),
    ("stock", 2**70, "less than or equal"),
    ("stock", 2.0**53, "too large to be exact"),
    ("price", "12.345", "2 decimal places"),
    ("price", "12,50", "decimal"),
    ("price", "NaN", "finite"),
    ("weight", float("inf"), "finite"),
    ("active", "maybe", "boolean"),
    ("active", None, "takes no null"),
    ("name", "a\0b", "NUL"),
    ("name", "\ud800", "surrogate"),
    ("name", {"en": "x"}, "not text"),
    ("sold_at", "01/02/2027", "ambiguous"),
    ("sold_on", "01.02.2027", "ambiguous"),
    ("sold_at", "20270102120000", "ambiguous"),
    ("sold_at", 2027, "ambiguous"),
    ("sold_at", "soon", "not a time"),
    ("sold_at", True, "not a time"),
    ("extra", {"a": float("nan")}, "JSON cannot hold"),
    ("email", "nobody", "valid email"),
    ("size", "M", "choices"),
    ("country", "xx", "no Country has that"),
    ("sku", None, "part of the key"),
    ("sku", "", "part of the key"),
    ("sku", True, "not text"),
    ("sku", "x" * 31, "at most 30"),
    ("colour", "red", "no field 'colour'"),
]


@pytest.mark.parametrize("name", RIGHT)
def test_a_value_as_providers_send_it_is_stored_right_and_then_counts_as_unchanged(name):
    Country.objects.create(code="fr")
    records = [{"sku": f"{place:02}", name: sent} for place, (sent, _) in enumerate(RIGHT[name])]
    run = Products.apply(records)
    assert (run.created, run.rejected) == (len(records), 0)
    assert list(Product.objects.order_by("sku").values_list(name, flat=True)) == [each for _, each in RIGHT[name]]
    assert [Products.apply(record).unchanged for record in records] == [1] * len(records)

    page = [each for each in records if not isinstance(each[name], Country)]
    assert finish(variant(Products, provider=Forge, path="/p").run(), page, "/p").unchanged == len(page)

    Products.apply([record | {name: records[-1][name]} for record in records])
    assert list(Product.objects.values_list(name, flat=True)) == [RIGHT[name][-1][1]] * len(records)


def test_a_value_that_cannot_be_stored_is_rejected_with_its_cause_and_the_rest_are_kept():
    run = Products.apply([{"sku": f"bad{n}", name: sent} for n, (name, sent, _) in enumerate(WRONG)] + [{"sku": "ok"}])
    assert (run.created, run.rejected, Product.objects.get().sku) == (1, len(WRONG), "ok")
    causes = [each.cause for each in run.rejections.all()]
    assert [row for row in WRONG if not any(row[0] in cause and row[2] in cause for cause in causes)] == []


def test_a_time_with_no_zone_needs_one_to_be_named_unless_the_site_is_in_utc(settings):
    settings.TIME_ZONE = "America/New_York"
    record = {"sku": "a", "sold_at": "2027-01-02 13:00"}
    assert "time_zone" in Products.apply(record).rejections.get().cause
    variant(Products, time_zone="Europe/Paris").apply(record)
    assert Product.objects.get().sold_at == NOON


def test_a_key_is_the_same_as_a_number_and_as_text():
    for sent in (12, "12", 12.0, 2**64 + 1, str(2**64 + 1)):
        Products.apply({"sku": sent})
    assert sorted(Product.objects.values_list("sku", flat=True)) == ["12", str(2**64 + 1)]


def test_an_absent_value_gives_the_default_in_a_new_row_and_leaves_an_old_one():
    Products.apply([{"sku": "a", "rank": 1, "active": True}, {"sku": "b"}])
    assert Products.apply([{"sku": "a", "stock": 3}, {"sku": "b", "active": True}]).updated == 2
    rows = Product.objects.order_by("sku").values_list("rank", "active", "stock")
    assert list(rows) == [(1, True, 3), (5, True, None)]


def test_keys_that_differ_only_in_case_never_share_a_row():
    Products.apply({"sku": "abc", "name": "lower"})
    run = Products.apply({"sku": "ABC", "name": "upper"})
    assert run.created + run.rejected == 1  # MySQL's own collation cannot hold both.
    assert Product.objects.get(name="lower").sku == "abc"


def test_rows_with_uuids_are_removed_too():
    sync = variant(Products, provider=Forge, path="/p", missing="delete")
    sync.apply([{"sku": "a"}, {"sku": "b"}])
    assert finish(sync.run(), [{"sku": "a"}], "/p").removed == 1
    assert Product.objects.get().sku == "a"
