import json
import shlex
from io import StringIO
from typing import NamedTuple

from django.core.management import CommandError, call_command


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


def run(line):
    out, err = StringIO(), StringIO()
    try:
        call_command(*shlex.split(line), stdout=out, stderr=err)
    except CommandError as error:
        return Outcome(error.returncode, out.getvalue(), f"{err.getvalue()}{error}")
    return Outcome(0, out.getvalue(), err.getvalue())
