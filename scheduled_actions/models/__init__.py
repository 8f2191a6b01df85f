from scheduled_actions.engine import BatchLink, BatchTally, Cluster, FailedMember, Job, MissingCode, Throughput
from scheduled_actions.models.batch import Batch
from scheduled_actions.models.execution import Execution
from scheduled_actions.models.instance import ActionInstance
from scheduled_actions.models.queues import KeyLock, PausedQueue, TaskRate
from scheduled_actions.models.sent_form import SentForm
from scheduled_actions.models.trigger import Trigger

__all__ = [
    "ActionInstance",
    "Batch",
    "BatchLink",
    "BatchTally",
    "Cluster",
    "Execution",
    "FailedMember",
    "Job",
    "KeyLock",
    "MissingCode",
    "PausedQueue",
    "SentForm",
    "TaskRate",
    "Throughput",
    "Trigger",
]
