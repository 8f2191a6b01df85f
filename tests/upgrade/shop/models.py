import os
import time
from pathlib import Path

from django.db import models

VERSION = os.environ["SHOP_VERSION"]


class Write(models.Model):
    name = models.CharField(max_length=200)
    version = models.CharField(max_length=10)

    def __str__(self):
        return self.name


def perform(name):
    """Do a piece of work, which is to write its name.

    On the released code, the name's first word says how far it gets, so that the work is left in that state.
    """
    if VERSION == "released":
        if name.startswith("running"):
            Path(name).touch()
            time.sleep(600)
        if name.startswith(("retrying", "failed")):
            raise RuntimeError(f"{name} broke")
    Write.objects.create(name=name, version=VERSION)
    return name
