"""One JSON object per line, in the Elastic Common Schema, from every logger of a Django site."""

from .configuration import config
from .context import log_context
from .logger import Logger

__all__ = ["Logger", "config", "log_context"]
