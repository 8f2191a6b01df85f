"""Converts and checks values for a model's field. It takes a page's values at once, which is what makes it fast."""

from collections.abc import Callable
from datetime import time, timedelta, tzinfo
from decimal import Decimal
from functools import partial
from typing import Annotated, Any
from uuid import UUID

import pydantic
from django.core import validators
from django.core.exceptions import ValidationError
from django.db import models

from pulling.json_paths import ABSENT, Absent
from pulling.syncs import times
from pulling.syncs.fields import Refused, stored_as
from pulling.transport.urls import as_text
from scheduled_actions.engine import storable

Convert = Callable[[list[Any]], list[Any]]
TEXT_FIELDS = (models.CharField, models.TextField)
LARGEST_EXACT_FLOAT = 2**53
_NO_VALUE = {type(None), Absent}
_TYPES = {
    models.BooleanField: bool,
    models.IntegerField: int,
    models.FloatField: pydantic.FiniteFloat,
    models.UUIDField: UUID,
    models.TimeField: time,
    models.DurationField: timedelta,
}
# For these it is enough to check the one value of a page that is nearest to the limit.
_EXTREMES: dict[type, Callable[[list[Any]], Any]] = {
    validators.MinValueValidator: min,
    validators.MaxValueValidator: max,
    validators.MaxLengthValidator: partial(max, key=len),
}


class Column:
    """The values of one field. None and `ABSENT` pass through, but that null in a text field may become ""."""

    def __init__(self, field: Any, zone: tzinfo | None, *, is_key: bool = False) -> None:
        self.field, self._is_key = field, is_key
        target = stored_as(field)
        self._is_text = isinstance(target, TEXT_FIELDS)
        self._keeps_blanks = isinstance(target, (*TEXT_FIELDS, models.JSONField)) and not (is_key or field.is_relation)
        self._is_whole = isinstance(target, models.IntegerField) or (is_key and self._is_text)
        self._convert = _converter(target, zone)
        self._choices = {choice for choice, _ in field.flatchoices}
        # pydantic counts a decimal's digits, and does not hold trailing zeros against it.
        self._validators = [each for each in target.validators if not isinstance(each, validators.DecimalValidator)]

    def convert(self, values: list[Any]) -> list[Any]:
        """Raise `Refused` if any value will not do. Its message quotes the value if there is only one."""
        try:
            return self._with_gaps(values)
        except pydantic.ValidationError as error:
            cause = error.errors()[0]["msg"]
        except ValidationError as error:
            cause = " ".join(error.messages)
        except (ValueError, TypeError, ArithmeticError) as error:
            cause = str(error)
        shown = "" if len(values) > 1 or values[0] is ABSENT else f" cannot be {values[0]!r:.100}"
        raise Refused(f"{self.field.name}{shown}: {cause.rstrip('.')}.")

    def _with_gaps(self, values: list[Any]) -> list[Any]:
        kinds = set(map(type, values))
        if self.field.is_relation or (self._is_whole and float in kinds) or (str in kinds and self._has_blanks(values)):
            values = list(map(self._plain, values))
            kinds = set(map(type, values))
        if self._is_key and self._is_whole and bool in kinds:
            raise ValueError("it is not text or a number")
        if kinds.isdisjoint(_NO_VALUE):
            return self._checked(values)
        if self._is_key:
            raise ValueError("it is part of the key, which every record must have")
        if type(None) in kinds and not self.field.null and not (self._is_text and self._keeps_blanks):
            raise ValueError("the field takes no null")
        null, converted = (
            None if self.field.null else "",
            iter(self._checked([value for value in values if value is not None and value is not ABSENT])),
        )
        return [null if value is None else value if value is ABSENT else next(converted) for value in values]

    def _has_blanks(self, values: list[Any]) -> bool:
        return not self._keeps_blanks and "" in values

    def _plain(self, value: Any) -> Any:
        if isinstance(value, float) and self._is_whole and value.is_integer():
            if abs(value) >= LARGEST_EXACT_FLOAT:
                raise ValueError("it came as a floating-point number too large to be exact")
            return int(value)
        if self.field.is_relation and isinstance(value, self.field.related_model):
            return getattr(value, self.field.target_field.attname)
        return None if value == "" and not self._keeps_blanks else value

    def _checked(self, values: list[Any]) -> list[Any]:
        values = self._convert(values) if values else values
        if self._choices and set(values) - self._choices - {""}:
            raise ValueError("it is not one of the field's choices")
        for validator in self._validators if values else ():
            extreme = _EXTREMES.get(type(validator))
            for value in [extreme(values)] if extreme else values:
                if value not in validators.EMPTY_VALUES:
                    validator(value)
        return values


def _converter(field: Any, zone: tzinfo | None) -> Convert:
    if type(field).to_python.__module__.startswith("django.db."):
        if isinstance(field, TEXT_FIELDS):
            return _texts
        if isinstance(field, models.DateTimeField):
            return partial(times.moments, zone=zone)
        if isinstance(field, models.DateField):
            return partial(times.days, zone=zone)
        if isinstance(field, models.DecimalField):
            digits = pydantic.Field(max_digits=field.max_digits, decimal_places=field.decimal_places)
            return partial(_decimals, _by_pydantic(Annotated[Decimal, digits]))
        if isinstance(field, models.JSONField) and not field.encoder:
            return lambda values: [storable.check_json(value, "it", limit=2**30) for value in values]
        for kind, hint in _TYPES.items():
            if isinstance(field, kind):
                return _by_pydantic(hint)
    return lambda values: list(map(field.to_python, values))


def _by_pydantic(hint: Any) -> Convert:
    return pydantic.TypeAdapter(list[hint]).validator.validate_python


def _texts(values: list[Any]) -> list[str]:
    if set(map(type, values)) != {str}:
        if any(isinstance(value, dict | list | bytes) for value in values):
            raise ValueError("it is not text or a number")
        values = list(map(as_text, values))
    if "\0" in (joined := "".join(values)) or not (joined.isascii() or _is_unicode(joined)):
        raise ValueError("it holds a NUL or a lone surrogate, which databases refuse")
    return values


def _is_unicode(text: str) -> bool:
    return text.encode(errors="ignore") == text.encode(errors="surrogatepass")


def _decimals(convert: Convert, values: list[Any]) -> list[Decimal]:
    try:
        return convert(values)
    except pydantic.ValidationError:  # A provider that adds floats sends 0.30000000000000004.
        return convert([f"{value:.15g}" if isinstance(value, float) else value for value in values])
