"""Disables an account, or a provider, whose access is gone, and tells the site."""

import logging
from typing import Any

from logging_json import Logger
from pulling import signals
from pulling.models.sending_state import NO_CREDENTIALS, as_cause
from pulling.provider import providers
from pulling.queues import account_in, provider_in
from scheduled_actions.engine import bulk, clock, internal_jobs, registry, send_signal

log = Logger("pulling")


def disable(row: Any, queue: str, error: BaseException) -> bulk.Values:
    """Return the changes to a queue's locked row. Call it in the transaction that makes them."""
    if not row.enabled:
        return {}
    cause = as_cause(error)
    internal_jobs.later(announce, path=provider_in(queue), account=account_in(queue), cause=cause)
    version = row.credentials_version + 1
    disabled = {"enabled": False, "disabled_reason": cause, "revoked_at": clock.now()}
    return {**NO_CREDENTIALS, **disabled, "credentials_version": version}


@registry.internal_job("announce-revocation")
def announce(path: str, account: str | None, cause: str) -> None:
    whose = path if account is None else f"An account of {path}"
    text = "%s is disabled, and its pulls wait: %s"
    log.event("account.revoked", text, whose, cause, level=logging.ERROR, outcome="failure", account=account)
    if provider := providers.find(path):
        send_signal(signals.account_revoked, provider, provider=provider, account=account, cause=cause)
