"""The names that executions' jobs are stored under. Rows hold them, so changing one takes a migration."""

from scheduled_actions.engine import Ref

LANE = "actions"
RECOVERY_LANE = "recoveries"  # For a job whose worker died, until the end of that try has been recorded.
NOTICE_LANE = "notices"  # For the end of a try, until its listeners have been told.
TASK_LANE = "tasks"
TASK_RECOVERY_LANE = "task-recoveries"
KEY_LANE = "task-keys"  # For a task that has a key, until it has been admitted.
EXECUTION_LANES = (LANE, RECOVERY_LANE, TASK_LANE, TASK_RECOVERY_LANE, KEY_LANE)  # Their jobs' refs name executions.
KEY_QUEUE = "key:"  # Begins the name of the queue in which tasks are held for their key,
RATE_QUEUE = "rate:"  # and for their rate.
TASK = "task:"  # Begins the code of a task.
FUNCTION = "function:"  # Begins the code of a plain function, as opposed to a registered action.
REF_KIND = "execution"


def execution_ref(pk: int) -> str:
    return str(Ref(REF_KIND, pk))


def execution_id(ref: str | None) -> int:
    return Ref.parse(ref).id
