from django.db import models


class Entry(models.Model):
    """A line in the site's books. Nothing is unique here, so a doubled write shows."""

    kind = models.CharField(max_length=20)
    number = models.BigIntegerField()
    what = models.CharField(max_length=200)

    def __str__(self):
        return f"{self.kind} {self.number}: {self.what}"


class Account(models.Model):
    """There are two, which handlers lock in opposite orders."""

    balance = models.IntegerField(default=0)

    def __str__(self):
        return str(self.balance)


def note(kind, number, what):
    Entry.objects.create(kind=kind, number=number, what=what[:200])
