"""Django's error mail, masked."""

from typing import Any

from django.utils.log import AdminEmailHandler

from .masking import mask


class MaskedAdminEmailHandler(AdminEmailHandler):
    """Mask the report too: it quotes the request's URL and parameters, which no record holds."""

    def send_mail(self, subject: str, message: str, *args: Any, **kwargs: Any) -> None:
        if html := kwargs.get("html_message"):
            kwargs["html_message"] = mask(html)
        super().send_mail(mask(subject), mask(message), *args, **kwargs)
