import json
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.text import Truncator

from logging_json.masking import mask, mask_data
from pulling.models import RejectedRecord, SyncRun
from scheduled_actions.admin import widgets
from scheduled_actions.admin.base import Facts, OperatorAdmin
from scheduled_actions.admin.lists import choice_filter


def excerpt(row: RejectedRecord) -> str:
    text = json.dumps(mask_data(row.record), ensure_ascii=False)
    return format_html('<code class="pl-cause">{}</code>', Truncator(text[:200]).chars(160))


def _of_run(rows: QuerySet[Any], typed: str) -> QuerySet[Any]:
    return rows.filter(run__in=SyncRun.objects.filter(pk=int(typed)).values("pk"))


class RejectedRecordAdmin(OperatorAdmin):
    list_display = ["reason", "detail", "of_run"]
    list_filter = [choice_filter("run", dict, _of_run)]
    search_fields = ["cause", "text"]
    search_help_text = "Part of a cause or a record."
    empty_text = "A record that a sync could not store is listed here, until its run is retried."

    def shown_text(self, row: RejectedRecord) -> str:
        return f"{mask(row.cause)} {json.dumps(mask_data(row.record), ensure_ascii=False)}"

    @admin.display(description="Cause")
    def reason(self, row: RejectedRecord) -> str:
        return widgets.noted(widgets.cause(row.cause), "Out of date" if row.superseded else "")

    @admin.display(description="Record")
    def detail(self, row: RejectedRecord) -> str:
        return excerpt(row)

    @admin.display(description="Run")
    def of_run(self, row: RejectedRecord) -> str:
        return widgets.link(self.url(SyncRun, row.run_id), f"Run #{row.run_id}")

    def is_live(self, row: RejectedRecord) -> bool:
        return False

    def facts(self, row: RejectedRecord) -> Facts:
        outdated = "Leaves it out, since it has been written since, or has gone"
        return {"Run": self.of_run(row), "A retry of its run": outdated if row.superseded else "Tries it again"}

    def sections(self, request: HttpRequest, row: RejectedRecord) -> Facts:
        return {"Error": widgets.text_block(row.cause), "Record": widgets.json_block(row.record)}
