"""Reads a response's limit headers: what is left, whether an error is a throttle, and how long that lasts."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from pulling.allowances import ROUNDING, Report
from pulling.headers import Headers, providers_time, retry_after

LONGEST_PAUSE = 86_400.0
WITHOUT_A_RESET = 1.0  # The seconds for which a count holds if the response does not say when it resets.
JUST_PAST = 2.0  # A reset that lies further back is nonsense.

_NUMBER = re.compile(r"[0-9]{1,15}(?:\.[0-9]{1,9})?")
_REMAINING = re.compile(r".*limit.*remaining.*|.*remaining.*limit.*")
_DURATION = re.compile(rf"({_NUMBER.pattern})(ms|[dhms])")  # As in "6m0s".
_WHOLE_MINUTE = re.compile(r"T[0-9]{2}:[0-9]{2}(?!:)")
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
# A number's size gives its unit, which a header's name does not: no wait is as long as these are past the epoch.
_EPOCH_SECONDS, _EPOCH_MILLISECONDS = 1e9, 1e12


class _Limit(NamedTuple):
    """One limit, with the headers' own text for what they may leave out or garble."""

    name: str
    remaining: float
    reset: str = ""
    size: str = ""
    resource: str = ""


def is_throttle(status: int, headers: Headers, now: datetime) -> bool:
    if status == 429 or (status >= 400 and retry_after(headers, now)):
        return True
    return status == 403 and any(limit.remaining < 1 for limit in _limits(headers))


def seconds_asked(headers: Headers, now: datetime) -> float | None:
    """Return how long the provider asks us to wait, or None if it does not say, or says nonsense."""
    if asked := retry_after(headers, now):
        return asked
    resets = [limit.reset for limit in _limits(headers) if limit.remaining < 1]
    # A 429 may give a reset and no count.
    resets = resets or [headers.get(f"{name}-reset", "") for name in ("x-ratelimit", "ratelimit", "x-rate-limit")]
    waits = [wait for reset in resets if (wait := _seconds_until(reset, headers, now)) is not None]
    return (max(waits) or ROUNDING) if waits else None  # A reset that has just passed was rounded down.


def reports_in(headers: Headers, now: datetime) -> list[Report]:
    """Return what the headers say is left of each limit, but for those whose reset is nonsense."""
    reports = []
    for limit in _limits(headers):
        resets_in = _seconds_until(limit.reset, headers, now) if limit.reset else WITHOUT_A_RESET
        if limit.remaining < 1:
            resets_in = retry_after(headers, now) or resets_in
        if resets_in is not None:
            size = float(found[0]) if (found := _NUMBER.match(limit.size)) else 0
            name = f"{limit.name} {limit.resource}".strip()[:150]
            reports.append(Report(name, limit.remaining, resets_in, size, bool(limit.resource)))
    return reports


def _limits(headers: Headers) -> Iterator[_Limit]:
    for name in map(str.lower, headers):
        value = headers.get_all(name)[0]
        if _REMAINING.fullmatch(name) and _NUMBER.fullmatch(value):
            reset, size, resource, bucket = (
                name.replace("remaining", word) for word in ("reset", "limit", "resource", "bucket")
            )
            size = size if size in headers else name.replace("-remaining", "")
            texts = _first(headers, f"{reset}-after", reset), _first(headers, size), _first(headers, resource, bucket)
            yield _Limit(name, float(value), *texts)
        elif name.endswith("call-limit") and (found := re.fullmatch(r"([0-9]{1,9}) */ *([0-9]{1,9})", value)):
            yield _Limit(name, max(int(found[2]) - int(found[1]), 0), size=found[2])  # Used, and the bucket's size.
    policies = dict(_ietf_items(headers, "ratelimit-policy"))
    for name, parameters in _ietf_items(headers, "ratelimit"):
        if "r" in parameters:
            size = policies.get(name, {}).get("q", "")
            yield _Limit(f"ratelimit {name}", float(parameters["r"]), parameters.get("t", ""), size)


def _first(headers: Headers, *names: str) -> str:
    return next((value for name in names for value in headers.get_all(name) if value.isprintable()), "")


def _ietf_items(headers: Headers, header: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Read a list such as `"day";r=7;t=90, "minute";r=2;t=5`."""
    for item in _first(headers, header) and headers[header].split(","):
        name = re.sub(r"\W", "", item.partition(";")[0])
        yield name, dict(re.findall(r";\s*(\w+)=([0-9]{1,15})\s*(?=;|$)", item))


def _seconds_until(reset: str, headers: Headers, now: datetime) -> float | None:
    """Return None for nonsense."""
    if _NUMBER.fullmatch(reset):
        number = float(reset) / (1000 if float(reset) > _EPOCH_MILLISECONDS else 1)
        seconds = number - providers_time(headers, now).timestamp() if number > _EPOCH_SECONDS else number
    elif reset and not _DURATION.sub("", reset):
        seconds = sum(float(amount) * _UNITS[unit] for amount, unit in _DURATION.findall(reset))
    else:
        try:
            moment = datetime.fromisoformat(reset)
        except ValueError:
            return None
        moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        seconds = (moment - providers_time(headers, now)).total_seconds()
        if -60 < seconds <= -JUST_PAST and _WHOLE_MINUTE.search(reset):  # Its seconds were cut off.
            seconds += 60
    return max(seconds, 0) if -JUST_PAST < seconds <= LONGEST_PAUSE else None
