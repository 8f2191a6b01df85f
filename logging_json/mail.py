"""Django's error mail, masked."""

from typing import Any

from django.utils.log import AdminEmailHandler

from .masking import mask


class MaskedAdminEmailHandler(AdminEmailHandler):
    """Mask the report too: it quotes the request's URL and parameters, which no record holds."""

    def send_mail(self, subject: Any, message: Any, *args: Any, **kwargs: Any) -> None:
        if html := kwargs.get("html_message"):
            kwargs["html_message"] = mask(html)
        super().send_mail(mask(str(subject)), mask(str(message)), *args, **kwargs)
