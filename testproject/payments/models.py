from django.db import models


class Payment(models.Model):
    account = models.CharField(max_length=100)
    amount = models.DecimalField(max_digits=12, decimal_places=2, null=True)
    made_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"Payment to {self.account}"


class Export(models.Model):
    """A statement that the stand-in bank is preparing."""

    key = models.CharField(max_length=100, unique=True)
    account = models.CharField(max_length=100)
    looks = models.IntegerField(default=0)

    def __str__(self) -> str:
        return f"Export for {self.account}"
