import uuid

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


class Issue(models.Model):
    """What the tests of syncs keep in step."""

    customer = models.CharField(max_length=20)
    repo = models.CharField(max_length=20)
    number = models.BigIntegerField()
    title = models.CharField(max_length=20)
    author = models.CharField(max_length=20, default="nobody")
    updated_at = models.DateTimeField(null=True)
    note = models.TextField(default="")
    gone_at = models.DateTimeField(null=True)
    touched_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["customer", "repo", "number"], name="site_issue_key"),
            models.CheckConstraint(condition=~models.Q(title="forbidden"), name="site_issue_title"),
        ]

    def __str__(self):
        return self.title


class Comment(models.Model):
    issue = models.ForeignKey(Issue, models.CASCADE)

    def __str__(self):
        return f"On {self.issue_id}"


class TagsField(models.TextField):
    def from_db_value(self, value, expression, connection):
        return self.to_python(value)

    def to_python(self, value):
        return value.split(",") if isinstance(value, str) else value

    def get_prep_value(self, value):
        return value and ",".join(value)


class Product(models.Model):
    """Has a field of each kind."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    sku = models.CharField(max_length=30, unique=True, null=True)  # noqa: DJ001
    name = models.TextField(db_column="label")
    stock = models.PositiveIntegerField(null=True)
    rank = models.IntegerField(db_default=5)
    price = models.DecimalField(max_digits=8, decimal_places=2, null=True)
    weight = models.FloatField(null=True)
    active = models.BooleanField(default=False)
    sold_at = models.DateTimeField(null=True)
    sold_on = models.DateField(null=True)
    opens = models.TimeField(null=True)
    lasts = models.DurationField(null=True)
    code = models.UUIDField(null=True)
    extra = models.JSONField(null=True)
    email = models.EmailField()
    size = models.CharField(max_length=1, choices=[("S", "small"), ("L", "large")])
    country = models.ForeignKey(Country, models.PROTECT, null=True)
    tags = TagsField(null=True)

    def __str__(self):
        return self.name
