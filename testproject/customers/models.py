from django.db import models


class Customer(models.Model):
    slug = models.SlugField(primary_key=True, help_text="Also the name of its account in Paceline.")
    name = models.CharField(max_length=100)
    refresh_token = models.TextField(editable=False)  # A real site encrypts it, as it does its other secrets.

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Order(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE, related_name="orders")
    number = models.PositiveIntegerField()
    status = models.CharField(max_length=20)
    total = models.DecimalField(max_digits=10, decimal_places=2)
    updated_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["customer", "number"], name="order_key")]

    def __str__(self) -> str:
        return f"Order {self.number}"


class Report(models.Model):
    made_at = models.DateTimeField(auto_now_add=True)
    text = models.TextField()

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"Report of {self.made_at:%Y-%m-%d %H:%M}"
