"""Django's error mail, masked."""

import re
from typing import Any

from django.utils.log import AdminEmailHandler

from .masking import MASK, mask
from .secret_names import is_secret

_PARAMETER = re.compile(r"^(\S++) = .*", re.MULTILINE)  # How the report lists a request's parameters.


class MaskedAdminEmailHandler(AdminEmailHandler):
    """Mask the report too: it quotes the request's URL and parameters, which no record holds."""

    def send_mail(self, subject: Any, message: Any, *args: Any, **kwargs: Any) -> None:
        if html := kwargs.get("html_message"):
            kwargs["html_message"] = mask(html)
        report = _PARAMETER.sub(_mask_parameter, str(message))
        super().send_mail(mask(str(subject)), mask(report), *args, **kwargs)


def _mask_parameter(line: re.Match[str]) -> str:
    return f"{line[1]} = {MASK}" if is_secret(line[1], in_query=True) else line[0]
