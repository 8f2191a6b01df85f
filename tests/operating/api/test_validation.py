import pytest


@pytest.mark.parametrize(
    ("route", "parameter", "good", "words", "bad"),
    [
        ("validateCronExpression", "cronExpression", "0 0 9 ? * MON", "Monday", "61 * * * *"),
        ("validateISO8601Interval", "iso8601Interval", "2040-01-01T00:00:00Z/PT1H", "Every 1 hour", "P1M"),
    ],
)
def test_a_trigger_is_described_or_refused(admin_client, route, parameter, good, words, bad):
    answer = admin_client.get(f"/api/{route}", {parameter: good}).json()
    assert words in answer["description"]
    assert len(answer["upcoming"]) == 5

    for query in ({parameter: bad}, {}):
        refusal = admin_client.get(f"/api/{route}", query)
        assert (refusal.status_code, list(refusal.json())) == (400, [parameter])
