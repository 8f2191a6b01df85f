from django.db import models


class Write(models.Model):
    """A database write made by user code, to count afterwards."""

    name = models.CharField(max_length=200)
    value = models.JSONField(null=True)

    def __str__(self):
        return self.name


class Ticket(models.Model):
    id = models.UUIDField(primary_key=True)

    def __str__(self):
        return str(self.id)


class Country(models.Model):
    code = models.CharField(max_length=10, primary_key=True)

    def __str__(self):
        return self.code
