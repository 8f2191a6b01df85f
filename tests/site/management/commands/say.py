import subprocess
import sys

from django.core.management.base import BaseCommand

from tests.site.marks import hold, mark


class Command(BaseCommand):
    def add_arguments(self, parser):
        parser.add_argument("text")
        parser.add_argument("--exit", type=int, default=0)
        parser.add_argument("--hold")

    def handle(self, text, **options):
        self.stdout.write(text)
        with subprocess.Popen(["sleep", "1000"]) as child:
            child.terminate()  # It must not have inherited a deafness to SIGTERM.
        mark("said")
        if options["hold"]:
            hold(options["hold"])
        sys.exit(options["exit"])
