"""The tests that every client must pass. They need pytest and trustme: the `conformance` extra."""

import pytest

pytest.register_assert_rewrite(
    *(f"{__name__}.{part}" for part in ("harness", "basics", "faults", "connections", "security", "pacing"))
)

from pulling.clients.conformance.basics import Basics  # noqa: E402
from pulling.clients.conformance.connections import Connections  # noqa: E402
from pulling.clients.conformance.faults import Faults  # noqa: E402
from pulling.clients.conformance.pacing import Pacing  # noqa: E402
from pulling.clients.conformance.security import Security  # noqa: E402

__all__ = ["ClientConformance"]


class ClientConformance(Basics, Faults, Connections, Security, Pacing):
    """Subclass this under a name that starts with `Test`, and set `client_class`."""
