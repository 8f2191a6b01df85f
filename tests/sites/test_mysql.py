"""The ways in which sites reach MySQL and MariaDB."""

from scheduled_actions.checks import check_database
from tests.sites.work import assert_a_query_can_be_cancelled, assert_it_all_works
from tests.support.vendors import on_mysql

pytestmark = on_mysql


def test_it_all_works_on_pymysql(start_cluster, server, tmp_path):
    (tmp_path / "MySQLdb.py").write_text("import pymysql; pymysql.install_as_MySQLdb()")
    assert_it_all_works(start_cluster, server, env={"PYTHONPATH": str(tmp_path)})
    assert_a_query_can_be_cancelled()


def test_a_character_set_with_no_emoji_is_refused(switch_database):
    assert check_database(["default"]) == []
    switch_database(OPTIONS={"charset": "utf8mb3"})
    assert ["utf8mb3" in error.msg for error in check_database(["default"])] == [True]
