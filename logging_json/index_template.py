"""The index template that fits our lines, for Elasticsearch and OpenSearch alike."""

from collections.abc import Sequence
from typing import Any

from . import fields

_KEYWORD = {"type": "keyword", "ignore_above": 1024}
_ENVELOPE = (
    "ecs.version",
    "error.type",
    "event.dataset",
    "host.name",
    "log.level",
    "log.logger",
    "service.environment",
    "service.name",
    "service.version",
    "tags",
)


def index_template(patterns: Sequence[str]) -> dict[str, Any]:
    """Return the body for `PUT _index_template/<name>`."""
    keywords = (*_ENVELOPE, *fields.ECS_KEYWORDS, *fields.PREDEFINED, *sorted(fields.declared))
    properties: dict[str, Any] = {
        "@timestamp": {"type": "date"},
        **dict.fromkeys(keywords, _KEYWORD),
        **{name: {"type": "long"} for name in (*fields.ECS_NUMBERS, "process.pid")},
        **{name: {"type": "text"} for name in ("message", "error.message", "error.stack_trace")},
        "client.ip": {"type": "ip", "ignore_malformed": True},
        "labels": {"type": "object"},
    }
    return {
        "index_patterns": list(patterns),
        "priority": 200,  # Above Elasticsearch's own template for logs-*-*.
        "template": {
            "settings": {"index.mapping.total_fields.limit": 10_000},
            "mappings": {
                # Or a label whose first value looks like a date would reject every later value that does not.
                "date_detection": False,
                "dynamic_templates": [{"strings": {"match_mapping_type": "string", "mapping": _KEYWORD}}],
                "properties": properties,
            },
        },
    }
