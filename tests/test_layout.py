"""A rule of the layout that import-linter cannot see, since it is about an attribute."""

import ast
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_only_db_and_the_stores_ask_for_the_databases_vendor():
    asking = {
        path.relative_to(ROOT)
        for package in ("logging_json", "scheduled_actions", "pulling", "workflows")
        for path in (ROOT / package).rglob("*.py")
        if any(
            isinstance(node, ast.Attribute) and node.attr == "vendor" for node in ast.walk(ast.parse(path.read_bytes()))
        )
    }
    assert asking
    assert {str(path) for path in asking if not {"db", "store", "migrations"} & set(path.parts)} == set()
