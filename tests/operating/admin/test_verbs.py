from collections import defaultdict
from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Permission

import workflows
from pulling.models import ProviderState, QueuedPull, ScheduledPull, SyncRun
from scheduled_actions.admin.verbs import ONE_BY_ONE
from scheduled_actions.models import ActionInstance, Batch, Execution, Job
from scheduled_actions.operating import editing
from scheduled_actions.testing import drain, now
from tests.operating.pages import ADMINS, notices, url
from tests.operating.scene import register
from tests.site.feeds import Recording
from tests.site.workflows import Listener, notes
from workflows.models import QueuedEvent

# Each verb's row in the scene, and what is true of that row afterwards.
CASES = [
    ("report", "execute", lambda row: row.executions.count() == 3),
    ("report", "disable", lambda row: not row.enabled),
    ("off", "enable", lambda row: row.enabled),
    ("queued", "cancel", lambda row: row.status == "cancelled"),
    ("report", "cancel", lambda row: not row.executions.live()),
    ("edited", "reset", lambda row: row.priority == 0),
    ("crashed", "retry", lambda row: row.retried_as),
    ("batch", "cancel", lambda row: row.status == "cancelled"),
    ("unreported", "retry", lambda row: not row.error),
    ("provider", "disable", lambda row: not row.enabled),
    ("disabled", "enable", lambda row: row.enabled),
    ("throttled", "resume", lambda row: not row.paused),
    ("account", "disable", lambda row: not row.enabled),
    ("disabled_account", "enable", lambda row: row.enabled),
    ("paused_account", "resume", lambda row: not row.paused),
    ("account", "forget_credentials", lambda row: not row.credentials),
    ("disabled_account", "remove", lambda row: row is None),
    ("schedule", "pull_now", lambda row: Job.objects.filter(ref=row.ref).exists()),
    ("schedule", "reschedule", lambda row: (row.every, row.priority) == (600, -5)),
    ("hurried", "reset", lambda row: row.every == 3600),
    ("schedule", "disable", lambda row: not row.enabled),
    ("silent", "enable", lambda row: row.enabled),
    ("silent", "cancel", lambda row: row is None),
    ("lost", "retry", lambda row: QueuedPull.objects.ready().filter(payload__contains="/gone").exists()),
    ("lost", "replay", lambda row: Job.objects.filter(lane="replays", payload=str(row.pk)).exists()),
    ("waiting", "pull_now", lambda row: row.due_at <= now()),
    ("waiting", "cancel", lambda row: row is None),
    ("poll", "poll_now", lambda row: (row.next_poll_at - row.started_at).seconds < 300),
    ("poll", "cancel", lambda row: row.status == "cancelled"),
    ("rejecting", "retry", lambda row: row.status == "queued"),
    ("unforced", "force", lambda row: SyncRun.objects.filter(forced=True).exists()),
    ("delayed_run", "cancel", lambda row: row.status == "cancelled"),
    ("failed", "retry", lambda row: row.status == "running"),
    ("paused", "cancel", lambda row: row.status == "cancelled"),
    ("ended", "restart", lambda row: row.status == "running"),
    ("event", "discard", lambda row: row is None),
]

ANSWERS = {"sure": "yes", "every": "pt10m", "priority": "-5"}


@pytest.fixture
def scene(scene):
    """The failed pull counts as one whose response is kept, and there are rows to reset, retry and restart."""
    scene.edited = register("edited")
    editing.save(scene.edited, editing.check(scene.edited, {"priority": 5}))
    scene.crashed = scene.edited.execute()
    scene.crashed.cancel()
    Execution.objects.filter(pk=scene.crashed.pk).update(status="failed")
    scene.hurried = Recording.schedule("hurried", "/match", every=3600, delay=3600)
    ScheduledPull.objects.filter(key="hurried").reschedule(every=60, override=True)
    scene.ended = workflows.start(Listener())
    scene.ended.cancel()
    scene.batch = Batch.objects.create(name="nightly", started_at=now())
    ended = {"status": "completed", "started_at": now(), "ended_at": now()}
    scene.unreported = Batch.objects.create(name="weekly", then="site.report", error="It failed.", **ended)
    scene.lost.kept_until = now() + timedelta(days=1)
    scene.lost.save()
    return scene


def press(client, row, method, in_bulk, **answers):
    if in_bulk:
        return client.post(url(type(row)), {"action": method, "_selected_action": row.pk, **answers})
    return client.post(url(row, method), answers)


def verb_of(row, method):
    return next(verb for each in ADMINS if each.model is type(row) for verb in each.verbs if verb.method == method)


@pytest.mark.parametrize("in_bulk", [False, True])
def test_each_verb_needs_its_own_permission_does_its_work_and_is_recorded(scene, staff, in_bulk):
    everything = set(Permission.objects.values_list("codename", flat=True))
    assert len(CASES) == sum(len(each.verbs) for each in ADMINS)

    for name, method, done in CASES:
        row = getattr(scene, name)
        needed = verb_of(row, method).permission.partition(".")[2]
        LogEntry.objects.all().delete()

        for client in (staff("view"), staff(*everything - {needed})):
            press(client, row, method, in_bulk, **ANSWERS)
            assert not done(type(row).objects.filter(pk=row.pk).first()), (name, method)
        assert not LogEntry.objects.exists()

        assert press(staff("view", needed), row, method, in_bulk, **ANSWERS).status_code == 302
        assert done(type(row).objects.filter(pk=row.pk).first()), (name, method)
        assert LogEntry.objects.get().object_id == str(row.pk)


def test_a_viewer_is_offered_no_button_and_cannot_add_edit_delete_or_send(scene, staff):
    viewer = staff("view")

    for model_admin in ADMINS:
        assert "formaction" not in viewer.get(url(model_admin.model)).text
    for page in (url(ActionInstance, "add"), url(scene.report), url(scene.report, "delete"), url(QueuedEvent, "send")):
        assert viewer.post(page, {"post": "yes", "type": "ping"}).status_code == 403


def test_a_verb_takes_only_a_post_with_its_csrf_token(staff):
    instance, client = register(), staff("view", "toggle_actioninstance", enforce_csrf_checks=True)

    assert client.get(url(instance, "disable")).url == url(instance)
    assert client.post(url(instance, "disable")).status_code == 403
    assert ActionInstance.objects.get().enabled


def test_a_button_on_a_row_that_has_changed_or_gone_gets_a_notice(admin_client):
    instance = register()
    execution = instance.execute()
    drain()
    instance.disable()

    for row, method in [(execution, "cancel"), (instance, "execute"), (instance, "disable")]:
        assert "does not apply" in notices(admin_client.post(url(row, method), ANSWERS, follow=True))[0]
    assert "no longer exists" in notices(admin_client.post(url(Execution(pk=10**30), "cancel"), follow=True))[0]
    assert not LogEntry.objects.exists()


def test_a_button_leads_back_to_its_page_but_never_off_the_site(admin_client):
    instance, page = register(), url(ActionInstance, state="enabled")

    assert admin_client.post(url(instance, "enable"), {"back": page}).url == page
    assert admin_client.post(url(instance, "enable"), {"back": "//elsewhere.test/"}).url == url(ActionInstance)


def test_selecting_all_reaches_every_page_of_the_filter_and_nothing_else(admin_client):
    Recording.pull_many([f"/{number}" for number in range(400)])
    Recording.pull("/later", delay=60)
    chosen = {"action": "cancel", "select_across": 1, "_selected_action": 1, "sure": "yes"}

    response = admin_client.post(url(QueuedPull, state="ready"), chosen, follow=True)

    assert notices(response) == ["Cancelled 400 queued pulls."]
    assert QueuedPull.objects.get().url.endswith("/later")
    assert LogEntry.objects.get().object_repr == "400 queued pulls"


@pytest.mark.parametrize("in_bulk", [False, True])
def test_a_verb_that_reruns_or_destroys_work_asks_first(scene, admin_client, in_bulk):
    for name, method, done in CASES:
        row = getattr(scene, name)
        if method in ("retry", "replay", "cancel", "discard", "remove", "force", "reset", "restart"):
            assert f'value="Yes, {method}' in press(admin_client, row, method, in_bulk).text, (name, method)
            assert not done(type(row).objects.get(pk=row.pk)), (name, method)
        else:
            assert not verb_of(row, method).warning, (name, method)
    assert not LogEntry.objects.exists()


def test_a_question_names_an_executions_instance_and_a_units_key(admin_client):
    execution = register("nightly").execute()
    unit = workflows.start(Listener(), id="order-7")

    assert f"<li>{execution} of nightly</li>" in admin_client.post(url(execution, "cancel")).text
    assert "<li>Listener order-7</li>" in admin_client.post(url(unit, "cancel")).text


def test_declining_a_question_leads_back_to_where_it_was_asked(scene, admin_client):
    page, listing = url(scene.failed), url(type(scene.failed), status="failed")
    selection = {"action": "retry", "index": 0, "_selected_action": scene.failed.pk}

    assert f'href="{page}" class="closelink"' in admin_client.post(url(scene.failed, "retry"), {"back": page}).text
    assert f'href="{listing}" class="closelink"' in admin_client.post(listing, selection).text


def select_all(client, page, method):
    return client.post(page, {"action": method, "index": 0, "select_across": 1, "_selected_action": 1})


def agree(client, question, **answers):
    fields = defaultdict(list)
    for name, value in question.context["carried"]:
        fields[name].append(value)
    return client.post(question.wsgi_request.get_full_path(), {**fields, "sure": "yes", **answers}, follow=True)


@pytest.mark.parametrize("count", [ONE_BY_ONE, ONE_BY_ONE + 1])
def test_agreeing_spares_the_rows_made_since_the_question(admin_client, count):
    for number in range(count):
        workflows.trigger("old", key=number)
    drain()
    question = select_all(admin_client, url(QueuedEvent), "discard")
    workflows.trigger("new")
    drain()

    assert notices(agree(admin_client, question)) == [f"Discarded {count} queued events."]
    assert QueuedEvent.objects.get().type == "new"


def test_agreeing_spares_an_older_row_that_has_come_to_match(admin_client):
    older, named = (Recording.schedule(key, "/match", every=60) for key in "ab")
    ScheduledPull.objects.filter(pk=named.pk).disable()
    question = select_all(admin_client, url(ScheduledPull, state="disabled"), "cancel")
    ScheduledPull.objects.disable()

    agree(admin_client, question)

    assert ScheduledPull.objects.get() == older


def test_a_question_asked_again_is_about_the_same_rows(admin_client):
    for number in range(ONE_BY_ONE + 1):
        Recording.schedule(f"old:{number}", "/match", every=60)
    question = select_all(admin_client, url(ScheduledPull), "reschedule")
    Recording.schedule("new", "/match", every=60)

    agree(admin_client, agree(admin_client, question, every="0"), every="600")

    assert [row.key for row in ScheduledPull.objects.all() if row.every == 60] == ["new"]


def test_a_row_that_has_left_the_filter_since_the_question_is_not_said_to_be_deleted(scene, admin_client):
    question = select_all(admin_client, url(type(scene.failed), status="failed"), "cancel")
    scene.failed.retry()

    assert "no longer matches" in notices(agree(admin_client, question))[0]


def test_emptying_the_last_page_leads_to_the_first_with_the_same_filter(admin_client):
    Recording.pull_many([f"/{number}" for number in range(51)])
    Recording.pull("/later", delay=60)
    last = {"back": url(QueuedPull, state="ready", p=2), "sure": "yes"}

    shown = admin_client.post(url(QueuedPull.objects.earliest("pk"), "cancel"), last, follow=True).context["cl"]

    assert (shown.page_num, shown.total) == (1, "50 queued pulls")


def test_a_question_names_no_row_to_one_who_may_not_view_it(scene, staff):
    assert staff("cancel_queuedpull").post(url(scene.waiting, "cancel")).status_code == 403


def test_a_bad_pace_gets_a_message_on_its_field(admin_client):
    schedule = Recording.schedule("match", "/match", every=60)

    for field, value in {"every": "0", "trigger": "61 * * * *", "priority": 2**63}.items():
        form = admin_client.post(url(schedule, "reschedule"), {"sure": "yes", field: value}).context["form"]
        assert list(form.errors) == [field]
    assert ScheduledPull.objects.get().every == 60


def test_a_provider_can_be_disabled_before_its_first_pull(admin_client):
    admin_client.get(url(ProviderState))

    assert ProviderState.objects.filter(name=Recording.provider.dotted_path).exists()


def test_an_event_sent_from_the_admin_wakes_its_unit(scene, admin_client):
    page = url(QueuedEvent, "send")
    assert list(admin_client.post(page, {"type": "@ended"}).context["form"].errors) == ["type"]
    assert list(admin_client.post(page, {"type": "ping", "data": "NaN"}).context["form"].errors) == ["data"]

    admin_client.post(page, {"type": " ping ", "key": "alice", "data": '{"by": "hand"}'})
    drain()

    assert notes(scene.paused.state["name"]) == [{"by": "hand"}]
    assert LogEntry.objects.get().object_repr == "ping (alice)"


@pytest.mark.parametrize("field", ["_selected_action", "newest"])
def test_a_malformed_selection_gets_a_notice(admin_client, field):
    selection = {"action": "disable", "index": 0, "_selected_action": register().pk, field: "abc"}
    assert "not valid" in admin_client.post(url(ActionInstance), selection, follow=True).text
