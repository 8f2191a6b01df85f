from dataclasses import dataclass

from tests.site.workflows import note
from tests.sites.deployed import NEWER
from workflows import Work


@dataclass
class Extended(Work):
    def start(self):
        return self.pause_for("go", then=self.added_step)

    if NEWER:

        def added_step(self, event):
            note("step")


if NEWER:

    @dataclass
    class AddedWork(Work):
        def start(self):
            note("work")
