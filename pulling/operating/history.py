"""The history of pulls as people read it."""

from pulling.models import Pull


def order_for(status: str | None, feed: str | None, account: str | None) -> tuple[str, ...]:
    """List newest first, along the index of the filter that keeps fewer rows. Most pulls succeed."""
    by_status = status and not account and not (feed and status == Pull.Status.SUCCEEDED)
    return ("-ended_at", "-pk") if by_status else ("-pk",)
