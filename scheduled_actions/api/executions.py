from typing import Any

from rest_framework.response import Response

from scheduled_actions.api import serializers
from scheduled_actions.api.base import Conflict, Route, described
from scheduled_actions.models import ActionInstance, Execution
from scheduled_actions.operating import audit, executions


class ExecutionRoute(Route):
    reads = "view_execution"
    queryset = Execution.objects.all()
    serializer_class: Any = serializers.ExecutionSerializer


class Executions(ExecutionRoute):
    queryset: Any = ActionInstance.objects.only("pk")  # What the path's id names.
    serializer_class = serializers.ExecutionSummarySerializer

    @described(
        operation_id="listExecutions",
        parameters=[serializers.ExecutionQuery],
        responses=serializers.ExecutionSummarySerializer(many=True),
    )
    def get(self, request: Any, pk: int) -> Response:
        """List an instance's executions, newest first."""
        instance, query = self.get_object(), self.checked(serializers.ExecutionQuery, request.query_params)
        rows = executions.of_instance(instance, query.get("status")).defer(*executions.HEAVY)
        return self.get_paginated_response(self.get_serializer(self.paginate_queryset(rows), many=True).data)


class OneExecution(ExecutionRoute):
    @described(operation_id="getExecution")
    def get(self, request: Any, pk: int) -> Response:
        """Get an execution, with its log and its result."""
        return Response(self.get_serializer(self.get_object()).data)


class Cancel(ExecutionRoute):
    writes = {"POST": "cancel_execution"}

    @described(operation_id="cancelExecution", request=None)
    def post(self, request: Any, pk: int) -> Response:
        """Keep it from starting, or have it stopped. One that has ended in another way answers 409."""
        execution = self.get_object()
        if execution.cancel():
            audit.record(request.user, Execution, pk, execution, "Cancel, through the API.")
        elif execution.status not in (*Execution.LIVE, Execution.Status.CANCELLED):
            raise Conflict(f"{execution} has already ended as {execution.status}.")
        return Response(self.get_serializer(execution).data)


class Retry(ExecutionRoute):
    writes = {"POST": "retry_execution"}

    @described(operation_id="retryExecution", request=None, responses={201: serializers.ExecutionSerializer})
    def post(self, request: Any, pk: int) -> Response:
        """Queue a new execution with the parameters and slot of one that failed. A second time answers 409."""
        execution = self.get_object()
        try:
            new = execution.retry()
        except ValueError as error:
            raise Conflict(str(error)) from None
        if new is None and execution.retried_as:
            raise Conflict(f"{execution} has been retried already, as #{execution.retried_as}.")
        if new is None:
            raise Conflict(f"{execution} is not a failed run of an instance or a task.")
        audit.record(request.user, Execution, pk, execution, "Retry, through the API.")
        return Response(self.get_serializer(new).data, 201)
