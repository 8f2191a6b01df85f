"""Where django-q2 meets the engine: `Broker` is the `broker_class` of `Q_CLUSTER`."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone
from django_q.brokers.orm import ORM
from django_q.models import OrmQ

from scheduled_actions.engine import waking

if TYPE_CHECKING:
    from scheduled_actions.engine.cluster.dispatcher import Dispatcher


class Broker(ORM):
    """django-q2's ORM broker for the site's own tasks, whose `dequeue` is also the engine's dispatcher."""

    @staticmethod
    def get_connection(list_key: str | None = None) -> Any:
        # django-q2's own connects at once, so a cluster that started during an outage would exit.
        return ORM.get_connection(list_key) if connection.connection else OrmQ.objects.using("default")

    def enqueue(self, task: str) -> int:
        pk: int = super().enqueue(task)
        waking.wake(waking.DISPATCHER)
        return pk

    def dequeue(self) -> list[tuple[int | None, str]]:
        from scheduled_actions.engine.cluster.django_q.shift_task import shift_package
        from scheduled_actions.engine.cluster.shared_state import SITE

        tasks: list[tuple[int | None, str]] = []
        for lane in self._dispatcher.next_shifts():
            if lane == SITE:
                tasks += self._dispatcher.attempt(super().dequeue) or []
            else:
                tasks.append(shift_package(lane))
        return tasks

    @cached_property
    def _dispatcher(self) -> "Dispatcher":
        # The cluster's modules need a POSIX system, and a web process has no use for them.
        from scheduled_actions.engine.cluster.dispatcher import Dispatcher

        return Dispatcher(self)

    def probe(self) -> QuerySet[Any]:
        tasks: QuerySet[Any] = self._tasks().values("pk")[:1]
        return tasks

    def any_due(self) -> bool:
        return self._tasks().filter(lock__lt=timezone.now()).exists()

    def unlock(self, task: int) -> None:
        self._tasks().filter(pk=task).update(lock=timezone.now())

    def _tasks(self) -> QuerySet[Any]:
        tasks: QuerySet[Any] = OrmQ.objects.using("default").filter(key=self.list_key)
        return tasks
