from typing import Any

from rest_framework import exceptions
from rest_framework.response import Response

from scheduled_actions.api import serializers
from scheduled_actions.api.base import Route, described
from scheduled_actions.models import ActionInstance
from scheduled_actions.operating import editing


class Validation(Route):
    serializer_class = serializers.ValidationSerializer

    def judge(self, parameter: str, **spec: Any) -> Response:
        try:
            trigger, row = editing.rehearse(ActionInstance(), spec, "")
        except editing.Refusal as refusal:
            raise exceptions.ValidationError(
                {"timezone" if refusal.part == "timezone" else parameter: [str(refusal)]}
            ) from None
        return Response({"valid": True, "description": trigger.describe(), "upcoming": row.upcoming(editing.FIRINGS)})


class ValidateCron(Validation):
    @described(operation_id="validateCronExpression", parameters=[serializers.CronQuery])
    def get(self, request: Any) -> Response:
        """Describe a cron expression, or answer 400 with what is wrong with it."""
        given = self.checked(serializers.CronQuery, request.query_params)
        return self.judge("cronExpression", kind="cron", expression=given.pop("cronExpression"), **given)


class ValidateInterval(Validation):
    @described(operation_id="validateISO8601Interval", parameters=[serializers.IntervalQuery])
    def get(self, request: Any) -> Response:
        """Describe an interval, or answer 400 with what is wrong with it."""
        given = self.checked(serializers.IntervalQuery, request.query_params)
        return self.judge("iso8601Interval", kind="interval", every=given["iso8601Interval"])
