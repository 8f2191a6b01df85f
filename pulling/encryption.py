"""Encrypts credentials, and whatever may echo them, under keys derived from `SECRET_KEY`."""

from base64 import urlsafe_b64encode
from functools import lru_cache

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.utils.crypto import salted_hmac


class Unreadable(Exception):
    """The text was encrypted under a key that is neither `SECRET_KEY` nor among `SECRET_KEY_FALLBACKS`."""


def encrypt(data: bytes) -> str:
    return _cipher().encrypt(data).decode()


def decrypt(text: str) -> bytes:
    try:
        return _cipher().decrypt(text)
    except InvalidToken:
        raise Unreadable from None


def _cipher() -> MultiFernet:
    return _cipher_for(settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS)


@lru_cache(maxsize=1)
def _cipher_for(*secrets: str) -> MultiFernet:
    keys = [salted_hmac("paceline.encryption", "", secret, algorithm="sha256").digest() for secret in secrets]
    return MultiFernet([Fernet(urlsafe_b64encode(key)) for key in keys])
