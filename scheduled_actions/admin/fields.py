from typing import Any

from django import forms

from scheduled_actions.operating.typed import read_json


class JsonText(forms.CharField):
    """JSON that is shown again as it was typed."""

    def __init__(self, help_text: str) -> None:
        widget = forms.Textarea({"rows": 4, "class": "vLargeTextField", "spellcheck": "false"})
        super().__init__(required=False, widget=widget, help_text=help_text)

    def clean(self, value: Any) -> Any:
        try:
            return read_json(text) if (text := super().clean(value)) else None
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None
