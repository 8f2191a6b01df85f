import os
import shutil

import pytest

from logging_json.testing import capture
from scheduled_actions import CronTrigger, declarations, shell
from scheduled_actions.code_checks import check_code
from scheduled_actions.models import ActionInstance, Execution, Job, Trigger
from scheduled_actions.testing import advance, drain, start_cluster
from tests.support.cluster import wait_for

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("own_declarations")]


def run(line):
    shell(line)
    start_cluster()
    execution = ActionInstance.objects.get().execute()
    drain(raise_errors=False)
    execution.refresh_from_db()
    return execution


def all_that_is_stored():
    return repr([list(model.objects.values()) for model in (ActionInstance, Trigger, Execution, Job)])


def name_of(line):
    shell(line)
    return declarations.declared.popitem()[1].values["name"]


@pytest.mark.parametrize("password", ["hunter2", "'hunter 2;|'", '"hun\'ter"2', r"hunter\&2"])
@pytest.mark.parametrize(
    "line",
    [
        "mysqldump -p{} shop",
        "cd /srv && /usr/bin/mariadb-dump -u root 2>&1 -p{} shop | gzip > shop.gz",
        "mysqldump -p{} a | mysql -e 'x; y' -p{} b",
        "mysqldump \\\n -p{} shop",
        "curl -u ann:{} https://example.com",
        "curl -fsSu ann:{} --proxy-user bob:{} https://example.com",
        "sshpass -p {} scp a b:",
        "SSHPASS={} sshpass -e scp a b:",
        "redis-cli -a {} save",
        "mongodump -u ann -p {}",
        "smbclient //host/share -U ann%{}",
        "sqlplus ann/{} @nightly",
    ],
)
def test_a_password_is_not_in_the_name(line, password):
    assert name_of(line.replace("{}", password)) == line.replace("{}", "***")


@pytest.mark.parametrize("line", ["curl -u 'ann:{}' x", 'curl --user "ann:{}" x', "ssh db 'mysqldump -p{}'"])
def test_a_password_within_a_longer_quote_is_not_in_the_name(line):
    assert name_of(line.format("hunter2")) == line.format("***")


@pytest.mark.parametrize(
    "line",
    [
        "mkdir -p /backups && mysqldump -P3306 -p shop; cp -pr a b",
        "pg_dump -p5432 site",
        "curl -u ann https://example.com:8443/ | sort -u a:b",
        "docker run -u 1000:1000 -p 80:80 image",
    ],
)
def test_a_line_with_no_password_is_its_own_name(line):
    assert name_of(line) == line


def test_a_password_is_neither_stored_nor_logged_even_if_the_shell_traces_the_line():
    with capture() as lines:
        execution = run("set -x; PATH= mysqldump -phunter2 shop")
    assert "mysqldump -p*** shop" in execution.log
    assert "hunter2" not in all_that_is_stored() + repr(lines)


@pytest.mark.parametrize("rest", ["", " shop" * 50])
def test_an_instance_that_was_stored_with_its_password_loses_it_and_keeps_its_history(monkeypatch, rest):
    def deploy(password):
        declarations.declared.clear()
        shell(f"true || mysqldump -p{password}{rest}", trigger=CronTrigger("@yearly"))
        start_cluster()

    with monkeypatch.context() as patch:
        patch.setattr(declarations, "mask_passwords", str)
        patch.setattr("scheduled_actions.renaming.mask_passwords", str)
        deploy("hunter1")
        deploy("hunter2")
    instance = ActionInstance.objects.get(name__contains="hunter2")
    instance.execute()
    drain()
    instance.execute(delay=60)

    deploy("hunter2")
    assert "hunter" not in all_that_is_stored()
    advance(60)
    (declaration,) = declarations.declared.values()
    assert ActionInstance.objects.get(name=declaration.values["name"]) == instance
    assert [each.status for each in instance.executions.all()] == ["completed"] * 2
    assert ActionInstance.objects.count() == 2


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("root /usr/local/bin/backup --quick", ["E011"]),
        ("root\tcd / && run-parts /etc/cron.daily", ["E011"]),
        ("nobody LANG=C report", ["E011"]),
        ("user-of-another-machine cd /srv", ["W002"]),
        ("program-of-another-machine --quick", []),
        ("nice /bin/sh backup", []),
        ("if true; then echo 'a; source b'; fi", []),
    ],
)
def test_a_user_column_is_found_at_start_up(line, found):
    shell(line)
    assert [message.id.partition(".")[2] for message in check_code()] == found


def test_a_user_that_is_also_a_program_is_told_from_it_by_what_follows(tmp_path, monkeypatch):
    (tmp_path / "root").symlink_to(shutil.which("true"))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    shell("root /etc/passwd")
    assert check_code() == []
    shell("root /bin/sh backup")
    assert "the user root" in check_code()[0].msg


def test_source_is_refused_exactly_where_the_shell_lacks_it():
    execution = run("cd / && source /dev/null")
    assert bool(check_code()) == (execution.status == "failed")


def test_a_line_ends_with_its_shell_and_a_program_that_it_left_behind_goes_on(tmp_path):
    wait = "for _ in $(seq 1200); do [ -e go ] && break; sleep 0.05; done"
    execution = run(f"cd {tmp_path}; ({wait}; seq 100000 && touch wrote) & printf started")
    assert execution.result == {"exit_code": 0, "output": "started"}
    (tmp_path / "go").touch()
    wait_for((tmp_path / "wrote").exists)


def test_a_line_ends_although_what_it_left_behind_never_stops_writing(tmp_path):
    try:
        assert run(f"cd {tmp_path}; while [ ! -e stop ]; do echo more; done & exit 3").result["exit_code"] == 3
    finally:
        (tmp_path / "stop").touch()


def test_all_that_a_line_wrote_before_it_ended_is_read():
    assert run("seq -s ' ' 30000; printf 'é\\377'").result["output"].endswith("29999 30000\né\ufffd")
