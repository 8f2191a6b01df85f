from django.db import models

from benchmarks.syncs.provider import more_fields


class Order(models.Model):
    id = models.BigAutoField(primary_key=True)
    account = models.IntegerField()
    number = models.BigIntegerField()
    title = models.CharField(max_length=200)
    state = models.CharField(max_length=20)
    author = models.CharField(max_length=100)
    currency = models.CharField(max_length=3)
    note = models.TextField()
    quantity = models.IntegerField()
    total = models.FloatField()
    paid = models.BooleanField()
    version = models.IntegerField()
    created_at = models.DateTimeField()
    updated_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["account", "number"], name="bench_order_key")]

    def __str__(self):
        return self.title


for name in more_fields():
    Order.add_to_class(name, models.TextField())
