"""A provider: one party's address, limits, credentials and connection options, shared by its feeds."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from django.apps import apps
from django.utils.module_loading import import_string

from pulling import limits
from pulling.credentials import Credentials
from pulling.request import clean_url
from pulling.transport.options import ConnectionOptions, Path
from scheduled_actions.durations import Duration, to_seconds
from scheduled_actions.engine.code import Registry, path_of
from scheduled_actions.engine.storable import check_integer

if TYPE_CHECKING:
    from pulling.clients import Client
    from pulling.models import ProviderState


class Provider:
    """Subclass this in an app's `feeds.py`. Each subclass has limits of its own."""

    base_url: ClassVar[str] = ""
    rate: ClassVar[str | Sequence[str] | None] = None
    max_in_flight: ClassVar[int | None] = None
    connect_timeout: ClassVar[Duration] = 5
    keep_alive: ClassVar[Duration] = 30
    verify: ClassVar[bool | Path] = True
    cert: ClassVar[Path | tuple[Path, Path] | None] = None
    client: ClassVar["str | type[Client]"] = "pulling.clients.RequestsClient"
    aliases: ClassVar[Sequence[str]] = ()
    dotted_path: ClassVar[str] = ""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.dotted_path = path_of(cls)
        if cls.base_url:
            cls.base_url = clean_url(cls.base_url, "base_url", relative=False)
            if "?" in cls.base_url:
                raise ValueError("base_url cannot have a query; return Credentials(params=...) for a key.")
        limits.parse(cls.rate)
        cls.connection_options()
        if cls.max_in_flight is not None:
            check_integer(cls.max_in_flight, "max_in_flight", least=1)
        providers.add(cls.dotted_path, cls, vars(cls).get("aliases", ()))

    def credentials(self) -> Credentials | None:
        """Return what to add to requests for `base_url`'s origin. Each worker keeps them until their ttl or a 401."""
        return None

    @classmethod
    def has_credentials(cls) -> bool:
        return cls.credentials is not Provider.credentials

    @classmethod
    def client_class(cls) -> "type[Client]":
        return import_string(cls.client) if isinstance(cls.client, str) else cls.client

    @classmethod
    def connection_options(cls) -> ConnectionOptions:
        connect_timeout = to_seconds(cls.connect_timeout, "connect_timeout", allow_zero=False)
        return ConnectionOptions(connect_timeout, to_seconds(cls.keep_alive, "keep_alive"), cls.verify, cls.cert)

    @classmethod
    def state(cls) -> "ProviderState":
        """Return the row that holds this provider's pause and bookings."""
        state: ProviderState = apps.get_model("pulling.ProviderState").objects.named(cls.dotted_path)
        return state

    @classmethod
    def disable(cls) -> None:
        """Send nothing more to this provider. Its pulls wait."""
        cls.state().disable()

    @classmethod
    def enable(cls) -> None:
        cls.state().enable()


providers: Registry[type[Provider]] = Registry("provider")
