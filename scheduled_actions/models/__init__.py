from scheduled_actions.engine.models import Cluster, Job, MissingCode, Throughput
from scheduled_actions.models.execution import Execution
from scheduled_actions.models.instance import ActionInstance
from scheduled_actions.models.trigger import Trigger

__all__ = ["ActionInstance", "Cluster", "Execution", "Job", "MissingCode", "Throughput", "Trigger"]
