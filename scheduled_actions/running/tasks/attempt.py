"""One try of a task."""

from dataclasses import replace
from typing import Any

from scheduled_actions.engine import ClaimedJob, NextTry, Retry, Shift, WorkerLost, call, next_try, storable
from scheduled_actions.jobs import TASK_LANE
from scheduled_actions.models import ActionInstance
from scheduled_actions.running.attempt import Attempt
from scheduled_actions.running.code import Code
from scheduled_actions.running.tasks import keys

AFTER_A_DEATH = Retry(times=3, delay=0)  # For a task with no rule of its own.


class TaskAttempt(Attempt):
    lane = TASK_LANE

    def __init__(self, shift: Shift, job: ClaimedJob, code: Code) -> None:
        super().__init__(shift, job, code)
        assert code.task
        self.task = code.task
        if self.task.timeout != self.payload.timeout:
            self.payload = self.payload._replace(timeout=self.task.timeout)

    def _execute(self) -> Any:
        return storable.as_json(call(self.task.run, self.context, self.payload.positional))

    def _next_try(self) -> NextTry | None:
        rule = self.task.retry
        if isinstance(self.error, WorkerLost):  # A rule's `when` is about the task's own errors.
            rule = replace(rule, when=None) if rule else AFTER_A_DEATH
        if not self.error:
            return None
        return next_try(self.error, rule, tries=self.job.tries, repeatable=False, job=self.job, shift=self.shift)

    def _let_next_go(self, instance: ActionInstance | None) -> None:
        keys.pass_turns([self.job.key])
