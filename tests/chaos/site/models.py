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


class Document(models.Model):
    """So large that the database's files must grow to hold it."""

    content = models.BinaryField()

    def __str__(self):
        return f"{len(self.content)} bytes"


class Grant(models.Model):
    """A customer's refresh token."""

    customer = models.CharField(max_length=40, primary_key=True)  # In hex, since MySQL would ignore case.
    refresh_token = models.CharField(max_length=40)

    def __str__(self):
        return self.customer

    @classmethod
    def keep(cls, account, refresh_token):
        cls(account.encode().hex(), refresh_token).save()


class Product(models.Model):
    """A sync keeps these."""

    number = models.BigIntegerField(primary_key=True)
    shop = models.CharField(max_length=20)
    version = models.IntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["shop", "number"], name="chaos_product_key")]

    def __str__(self):
        return f"{self.number} of {self.shop}"


def note(kind, number, what):
    Entry.objects.create(kind=kind, number=number, what=what[:200])
