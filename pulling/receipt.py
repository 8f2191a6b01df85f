from django.apps import apps

from scheduled_actions.engine import clock

CLOCK_ERROR = 2.0  # More seconds than two readings of the database's clock disagree by.


class Receipt:
    """Stands for one caller's share in a pull."""

    __slots__ = ("_since", "id")

    def __init__(self, id: int, since: float) -> None:
        self.id, self._since = id, since

    def __repr__(self) -> str:
        return f"<Receipt {self.id}>"

    @property
    def duplicate(self) -> bool:
        """Say whether this request rides, or rode, on an earlier twin. It asks the queue, and then the history."""
        if queued := apps.get_model("pulling.QueuedPull").objects.filter(pk=self.id).first():
            return bool(queued.earlier_twins().exists())
        pulls = apps.get_model("pulling.Pull")
        recent = pulls.objects.filter(status__in=pulls.Status.values, ended_at__gte=clock.at(self._since - CLOCK_ERROR))
        return bool(recent.filter(duplicate_ids__contains=f",{self.id},").exists())

    def cancel(self) -> bool:
        """Withdraw this caller's request; its twins stay. One in flight ends as it will, but is not tried again."""
        return bool(apps.get_model("pulling.QueuedPull").objects.filter(pk=self.id).cancel())
