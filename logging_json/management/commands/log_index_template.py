import json
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from logging_json.index_template import index_template


class Command(BaseCommand):
    help = "Print the Elasticsearch or OpenSearch index template for this site's log lines."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("patterns", nargs="*", default=["paceline-*"], help="index patterns (paceline-*)")

    def handle(self, *args: Any, patterns: list[str], **options: Any) -> None:
        self.stdout.write(json.dumps(index_template(patterns), indent=2))
