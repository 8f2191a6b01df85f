"""The parts of a poll that may be shown."""

import json
from typing import Any

from logging_json.masking import mask_data
from pulling.models import PollState
from pulling.models.queued_pull import stored_requests


def shown_plan(state: PollState) -> Any:
    """Of a request, give only the method and the URL: its headers and body may hold anything."""
    plan = state.plan
    if source := _polled_request(state):
        [request] = stored_requests(source["feed"], [json.dumps(source.get("request"))], state.account)
        plan = plan | {"source": {"feed": source["feed"], "request": f"{request.method} {request.shown_url}"}}
    return mask_data(plan)


def shown_result(state: PollState) -> Any:
    """A stored response is never shown."""
    return None if _polled_request(state) else mask_data(state.result)


def _polled_request(state: PollState) -> dict[str, Any] | None:
    source = state.plan.get("source") if isinstance(state.plan, dict) else None
    return source if isinstance(source, dict) and "feed" in source else None
