"""Takes passwords out of the names of stored instances that were named after their command lines."""

from django.db.models import Q
from django.db.transaction import atomic

from scheduled_actions.command_lines import mask_passwords
from scheduled_actions.declarations import declared, former_names, identity, process_path
from scheduled_actions.engine import storable
from scheduled_actions.models import ActionInstance, Execution, Job, Trigger
from scheduled_actions.running import instance_code


def mask_stored_names() -> None:
    """Each keeps its row, and so its history. Those that no code declares any more are renamed too."""
    processes = Q(action__startswith="shell:") | Q(action__startswith="command:")
    stored = ActionInstance.objects.filter(processes, declared=True).values_list("pk", "group", "name")
    # Of those that differ only in a password, the one that is still declared gets the plain name.
    for pk, group, name in sorted(stored, key=lambda row: identity(*row[1:]) not in former_names):
        key = identity(group, name)
        if key not in declared and (masked := former_names.get(key) or mask_passwords(name)) != name:
            _rename(pk, name, masked[: storable.NAME_LENGTH])


@atomic
def _rename(pk: int, old: str, name: str) -> None:
    for instance in ActionInstance.objects.locked().filter(pk=pk, name=old):
        if ActionInstance.objects.filter(group=instance.group, name=name).exists():  # The line with another password.
            name = f"{name[: storable.NAME_LENGTH - 25]} (#{pk})"
        instance.name, instance.action = name, process_path(instance.action.partition(":")[0], instance.group, name)
        instance.save(update_fields=["name", "action"])
        instance_code.update_jobs(instance, Job.objects.filter(key=pk).exclude(state=Job.State.RUNNING).locked())
        Execution.objects.filter(instance=instance).update(action=instance.action)
        Trigger.objects.filter(instance=instance).update(seed=f"{instance.group}/{name}")
