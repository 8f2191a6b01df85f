"""How a job names the row that it works for."""

from typing import NamedTuple, Self


class Ref(NamedTuple):
    """What `Job.ref` holds. `str(Ref("execution", 7))` is the stored form, "execution:7".

    An app may add a note of its own to that, which begins with "." or "/" and has no colon.
    """

    kind: str
    id: int

    def __str__(self) -> str:
        return f"{self.kind}:{self.id}"

    @classmethod
    def parse(cls, stored: str | None) -> Self:
        """Read the stored form. Raise `ValueError` for anything else, such as the None of a job with no row."""
        kind, _, rest = (stored or "").rpartition(":")
        number = rest.partition(".")[0].partition("/")[0]
        if not (kind and number.isdecimal()):
            raise ValueError(f"{stored!r} does not name a row.")
        return cls(kind, int(number))

    @staticmethod
    def kind_of(stored: str | None) -> str | None:
        """Return the kind of row that a job works for, or None if it has no row."""
        return stored.rpartition(":")[0] if stored else None

    @staticmethod
    def prefix(kind: str) -> str:
        """Return what comes before the id in the stored form, for use in queries."""
        return f"{kind}:"
