import pytest

from pulling import Since, Sync, paging
from pulling.checks import check_code
from pulling.feed import feeds
from pulling.syncs import checks
from tests.pulling.syncs.helpers import OURS, Issues, variant
from tests.site.models import Issue


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"model": "site.Issue"}, "model: it must be a model class"),
        ({"scope": {"client": "account"}}, "scope: Issue has no field 'client'"),
        ({"scope": {"customer": "account", "repo": "full"}}, "scope: full is an option of run()"),
        ({"shared": [1]}, "shared: it must list"),
        ({"key": "title"}, "key: Issue needs a UniqueConstraint with fields=['customer', 'repo', 'title']"),
        ({"key": ()}, "key: it must name"),
        ({"fields": {"title": "title"}}, "fields: it has no path for number"),
        ({"fields": {"number": "n", "comment": "c"}}, "fields: Issue.comment is not a column"),
        ({"fields": {"number": "n", "repo": "r"}}, "fields: repo is in scope"),
        ({"fields": {"number": None}}, "fields: number must be a dotted path"),
        ({"since": "updated_at"}, "since: it must be a Since"),
        ({"since": Since("title", "since")}, "since: title is not a DateTimeField"),
        ({"since": Since("gone_at", "since")}, "since: gone_at must be in fields"),
        ({"since": Since("updated_at")}, "since: it needs a param"),
        ({"missing": "touched_at"}, "missing: it must be"),
        ({"time_zone": "Paris"}, "time_zone: 'Paris' is not"),
        ({"records": 7}, "records: it must be a dotted path"),
        ({"paging": paging.LinkHeader}, "paging: it must be a paging style"),
        ({"path": "/{owner}"}, "path: {owner} must be in scope"),
        ({"path": "/{every}"}, "path: every is an option"),
        ({"path": "/{repo"}, "path: expected '}'"),
        ({"path": ""}, "path: it is required"),
        ({"params": {"a": {"b": 1}}}, "params: params must map"),
        ({"conditional": True}, "conditional: a sync cannot set conditional"),
        ({"atomic": False}, "atomic: a sync cannot set atomic"),
        ({"on_response": print}, "on_response: a sync has no"),
    ],
)
def test_a_mistake_is_a_system_check_that_names_the_attribute_and_its_calls_are_refused(attributes, message):
    sync = variant(**attributes)
    assert checks.messages(sync)[0].msg.startswith(f"{sync.__name__}.{message}")
    with pytest.raises(ValueError, match=sync.__name__):
        sync.run(**OURS)


def test_a_sound_sync_and_a_base_with_no_model_pass():
    base = variant(Sync)
    child = variant(base, model=Issue, key=("customer", "repo", "number"), row=lambda self, record: record)
    assert [checks.messages(each) for each in (Issues, base, child)] == [[], [], []]


def test_the_sites_checks_include_syncs_and_their_misspellings(monkeypatch):
    monkeypatch.setattr(feeds, "choices", {"a": variant(key="title", pagination=None, on_changed=None)})
    assert sorted(each.hint or each.id for each in check_code() if each.obj is feeds.choices["a"]) == [
        "Did you mean on_change?",
        "Did you mean paging?",
        "pulling.E003",
    ]


def test_a_sync_takes_no_pulls():
    with pytest.raises(ValueError, match="call run"):
        Issues.pull("/a")
