import re
from pathlib import Path

from scheduled_actions.engine import db

ROOT = Path(db.__file__).parents[3]
ASKS_FOR_THE_VENDOR = re.compile(r"\.vendor\b|on_postgresql|mysql_is_mariadb|def as_(sqlite|mysql|postgresql)\b")


def test_only_db_and_the_stores_ask_which_database_it_is():
    asking = [
        path.relative_to(ROOT)
        for package in ("logging_json", "scheduled_actions", "pulling", "workflows")
        for path in (ROOT / package).rglob("*.py")
        if ASKS_FOR_THE_VENDOR.search(path.read_text())
    ]
    assert Path("scheduled_actions/engine/db/backends.py") in asking
    assert [path for path in asking if not {"db", "store"} & set(path.parts)] == []
