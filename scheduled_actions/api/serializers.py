"""The shapes of requests and answers. They check types; `editing` judges the values."""

from collections.abc import Mapping
from typing import Any

from drf_spectacular.utils import extend_schema_field, extend_schema_serializer
from rest_framework import serializers as fields

from scheduled_actions.definitions import Concurrency
from scheduled_actions.models import Execution
from scheduled_actions.operating import records
from scheduled_actions.operating.executions import STATUSES


class Strict(fields.Serializer):
    """Refuses a field that it does not know, so that a misspelt option is not silently dropped."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping) and (unknown := data.keys() - self.fields.keys()):
            raise fields.ValidationError({ascii(name)[1:-1]: ["There is no such field."] for name in unknown})
        return super().to_internal_value(data)


@extend_schema_field({"oneOf": [{"type": "number"}, {"type": "string"}], "description": "Seconds, or ISO 8601."})
class Duration(fields.JSONField):
    pass


@extend_schema_field({"type": "object", "additionalProperties": {}})
class Parameters(fields.JSONField):
    pass


class Lowered(fields.ChoiceField):
    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value(data.strip().lower() if isinstance(data, str) else data)


class TriggerSerializer(Strict):
    kind = Lowered(["cron", "interval", "once"])
    expression = fields.CharField(required=False, help_text="Of a cron trigger.")
    every = Duration(required=False)
    at = fields.CharField(required=False, help_text="Of a trigger that fires once: ISO 8601, with an offset.")
    timezone = fields.CharField(required=False)
    start_at = fields.CharField(required=False)
    end_at = fields.CharField(required=False)
    times = fields.IntegerField(required=False)
    catch_up = fields.IntegerField(required=False)
    grace = Duration(required=False)


class RetrySerializer(Strict):
    times = fields.IntegerField(required=False)
    delay = Duration(required=False)
    factor = fields.FloatField(required=False)
    max_delay = Duration(required=False)
    jitter = fields.FloatField(required=False)


@extend_schema_serializer(component_name="ScheduledAction")
class InstanceSerializer(Strict):
    id = fields.IntegerField(read_only=True)
    name = fields.CharField()
    group = fields.CharField(required=False, allow_blank=True)
    action = fields.CharField(help_text="The dotted path of a registered action.")
    parameters = Parameters(required=False, help_text="A secret shows as ***, and is kept if it is sent back so.")
    trigger = TriggerSerializer(required=False, allow_null=True)
    timeout = Duration(required=False, allow_null=True)
    listeners = fields.ListField(child=fields.CharField(), required=False)
    concurrency = Lowered(Concurrency.values, required=False)
    retry = RetrySerializer(required=False, allow_null=True)
    owners = fields.ListField(child=fields.CharField(), required=False)
    watchers = fields.ListField(child=fields.CharField(), required=False)
    priority = fields.IntegerField(required=False)
    queue = fields.CharField(required=False, allow_blank=True)
    enabled = fields.BooleanField(read_only=True)
    state = fields.CharField(read_only=True)
    schedule = fields.CharField(read_only=True, allow_null=True, help_text="The trigger in words.")
    next_at = fields.DateTimeField(read_only=True, allow_null=True)
    problem = fields.CharField(read_only=True)
    failing_since = fields.DateTimeField(read_only=True, allow_null=True)
    skips = fields.IntegerField(read_only=True)
    declared = fields.BooleanField(read_only=True)
    overridden = fields.ListField(
        child=fields.CharField(), read_only=True, help_text="The options that an operator has set over the code's."
    )

    def to_representation(self, instance: Any) -> Any:
        return records.instance_record(instance)


class ExecutionSummarySerializer(fields.Serializer):
    id = fields.IntegerField()
    instance = fields.IntegerField(allow_null=True)
    action = fields.CharField()
    status = fields.ChoiceField(Execution.Status.values)
    triggered = fields.BooleanField()
    scheduled_for = fields.DateTimeField()
    started_at = fields.DateTimeField(allow_null=True)
    ended_at = fields.DateTimeField(allow_null=True)
    attempt = fields.IntegerField()
    missed = fields.IntegerField()
    progress_done = fields.FloatField(allow_null=True)
    progress_total = fields.FloatField(allow_null=True)
    retried_as = fields.IntegerField(allow_null=True)
    seconds = fields.FloatField(allow_null=True)
    error = fields.CharField(allow_blank=True)

    def to_representation(self, instance: Any) -> Any:
        return records.execution_summary(instance)


class ExecutionSerializer(ExecutionSummarySerializer):
    parameters = Parameters()
    waits_for = fields.CharField(allow_null=True, help_text="In words, while it is queued.")
    result = fields.JSONField(allow_null=True)
    log = fields.CharField(allow_blank=True)

    def to_representation(self, instance: Any) -> Any:
        return records.execution_record(instance)


class RunSerializer(Strict):
    parameters = Parameters(required=False, help_text="Laid over the instance's own.")
    delay = Duration(required=False)


class InstanceQuery(fields.Serializer):
    group = fields.CharField(required=False)


class ExecutionQuery(fields.Serializer):
    status = Lowered(list(STATUSES), required=False)


class CronQuery(fields.Serializer):
    cronExpression = fields.CharField()
    timezone = fields.CharField(required=False)


class IntervalQuery(fields.Serializer):
    iso8601Interval = fields.CharField()


class ValidationSerializer(fields.Serializer):
    valid = fields.BooleanField()
    description = fields.CharField()
    upcoming = fields.ListField(child=fields.DateTimeField())
