import pytest

from scheduled_actions import declarations
from scheduled_actions.engine import registry


@pytest.fixture
def own_declarations(monkeypatch):
    """Forget what the test declares when it ends."""
    monkeypatch.setattr(registry, "declared_schedules", [])
    yield
    for each in (declarations.declared, declarations.commands, declarations.shell_lines, declarations.former_names):
        each.clear()
