"""Tells which of its optional methods a sync has."""


def overrides(sync: type, name: str) -> bool:
    return sum(name in vars(each) for each in sync.__mro__) > 1
