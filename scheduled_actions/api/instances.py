import json
from typing import Any

from django.db.transaction import atomic
from rest_framework import exceptions
from rest_framework.response import Response

from scheduled_actions.api import serializers
from scheduled_actions.api.base import Changed, Conflict, Route, described
from scheduled_actions.definitions import InstanceDisabled
from scheduled_actions.engine import storable
from scheduled_actions.models import ActionInstance
from scheduled_actions.operating import audit, editing, verbs, words


class InstanceRoute(Route):
    queryset = ActionInstance.objects.select_related("trigger")
    serializer_class = serializers.InstanceSerializer

    def answer(self, instance: ActionInstance, status: int = 200) -> Response:
        current = self.get_queryset().get(pk=instance.pk)
        return Response(self.get_serializer(current).data, status, headers={"ETag": _etag(current)})

    def record(self, instance: ActionInstance, message: str, flag: int = audit.CHANGED) -> None:
        audit.record(self.request.user, ActionInstance, instance.pk, instance, f"{message}, through the API.", flag)

    def save(self, instance: ActionInstance, *, whole: bool) -> list[str]:
        changes = self.checked(self.serializer_class, self.request.data, partial=not whole)
        if self.request.data.get("enabled", instance.enabled) != instance.enabled:
            raise exceptions.ValidationError({"enabled": ["It is set by POST to the instance's /enable or /disable."]})
        defaults = editing.shown(ActionInstance()) if whole else {}
        try:
            return editing.save(instance, editing.check(instance, defaults | changes))
        except editing.Refusal as refusal:
            raise exceptions.ValidationError({refusal.field: [str(refusal)]}) from None


class Instances(InstanceRoute):
    writes = {"POST": "add_actioninstance"}

    @described(
        operation_id="listScheduledActions",
        parameters=[serializers.InstanceQuery],
        responses=serializers.InstanceSerializer(many=True),
    )
    def get(self, request: Any) -> Response:
        """List instances, newest first."""
        rows = self.get_queryset().filter(**self.checked(serializers.InstanceQuery, request.query_params))
        return self.get_paginated_response(self.get_serializer(self.paginate_queryset(rows), many=True).data)

    @described(operation_id="createScheduledAction", responses={201: serializers.InstanceSerializer})
    def post(self, request: Any) -> Response:
        """Create an instance. Its group and name must be new."""
        self.save(instance := ActionInstance(), whole=True)
        self.record(instance, "Added", audit.ADDED)
        return self.answer(instance, 201)


class Instance(InstanceRoute):
    writes = {"PUT": "change_actioninstance", "PATCH": "change_actioninstance", "DELETE": "delete_actioninstance"}

    @described(operation_id="getScheduledAction")
    def get(self, request: Any, pk: int) -> Response:
        """Get an instance."""
        return self.answer(self.get_object())

    @described(operation_id="replaceScheduledAction")
    def put(self, request: Any, pk: int) -> Response:
        """Replace an instance's options. Those left out take their defaults."""
        return self._change(whole=True)

    @described(operation_id="changeScheduledAction")
    def patch(self, request: Any, pk: int) -> Response:
        """Change the options that are given. Parameters, a trigger or a retry rule are replaced whole."""
        return self._change(whole=False)

    @described(operation_id="deleteScheduledAction")
    def delete(self, request: Any, pk: int) -> Response:
        """Delete an instance and its history, and cancel its runs. One that a start sets up answers 409."""
        with atomic():
            if refusal := editing.refusal_to_delete(instance := self._locked()):
                raise Conflict(refusal)
            if editing.live_runs(instance) and not request.user.has_perm(needed := verbs.CANCEL_RUNS.permission):
                raise exceptions.PermissionDenied(
                    f"Deleting it cancels its runs, and you lack the permission {needed}."
                )
            self.record(instance, "Deleted", audit.DELETED)
            instance.delete()
        return Response(status=204)

    def _change(self, *, whole: bool) -> Response:
        with atomic():
            changed = self.save(instance := self._locked(), whole=whole)
            self.record(instance, f"Changed {', '.join(changed) or 'nothing'}")
            return self.answer(instance)

    def _locked(self) -> ActionInstance:
        ActionInstance.objects.filter(pk=self.kwargs["pk"]).locked().first()
        instance: ActionInstance = self.get_object()
        wanted = self.request.headers.get("If-Match", "*")
        if wanted != "*" and _etag(instance) not in wanted:  # A proxy that compresses may have put W/ before it.
            raise Changed(f"{instance} has been changed since you read it. Read it again.")
        return instance


class Reset(InstanceRoute):
    writes = {"POST": "change_actioninstance"}

    @described(operation_id="resetScheduledAction", request=None)
    def post(self, request: Any, pk: int) -> Response:
        """Give the options that an operator has set back to the code."""
        try:
            if (instance := self.get_object()).reset():
                self.record(instance, verbs.RESET.label)
        except ValueError as error:
            raise Conflict(str(error)) from None
        return self.answer(instance)


class Switch(InstanceRoute):
    writes = {"POST": "toggle_actioninstance"}
    verb = verbs.ENABLE

    def switch(self) -> Response:
        instance = self.get_object()
        if self.verb.apply(ActionInstance.objects.filter(pk=instance.pk)):
            self.record(instance, self.verb.label)
        return self.answer(instance)


class Enable(Switch):
    @described(operation_id="enableScheduledAction", request=None)
    def post(self, request: Any, pk: int) -> Response:
        """Let it fire again from now on."""
        return self.switch()


class Disable(Switch):
    verb = verbs.DISABLE

    @described(operation_id="disableScheduledAction", request=None)
    def post(self, request: Any, pk: int) -> Response:
        """Silence its trigger, and refuse to run it. Runs that are queued or running go on."""
        return self.switch()


class Execute(InstanceRoute):
    writes = {"POST": "execute_actioninstance"}

    @described(
        operation_id="executeScheduledAction",
        request=serializers.RunSerializer,
        responses={201: serializers.ExecutionSerializer},
    )
    def post(self, request: Any, pk: int) -> Response:
        """Queue a run. A disabled instance answers 409."""
        instance, options = self.get_object(), self.checked(serializers.RunSerializer, request.data)
        try:
            parameters = editing.unmask(options.pop("parameters", None), instance.parameters)
            execution = instance.execute(parameters, **options)
        except InstanceDisabled as error:
            raise Conflict(str(error)) from None
        except ValueError as error:
            raise exceptions.ValidationError({words.subject(error): [str(error)]}) from None
        self.record(instance, verbs.RUN.label)
        return Response(serializers.ExecutionSerializer(execution).data, 201)


def _etag(instance: ActionInstance) -> str:
    return f'"{storable.digest(json.dumps(editing.shown(instance), sort_keys=True).encode())}"'
