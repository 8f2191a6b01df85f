from dataclasses import dataclass

from benchmarks import jobs
from benchmarks.site.models import Row
from workflows import Work


@dataclass
class Unit(Work):
    number: int

    def start(self):
        jobs.noop(self.number)
        return self.pause_for("go", key=self.number, then=self.resume)

    def resume(self, event):
        jobs.noop(self.number)
        Row.objects.create(number=self.number)
