import os
from dataclasses import dataclass

Path = str | os.PathLike[str]


@dataclass(frozen=True, slots=True)
class ConnectionOptions:
    """How to connect to a provider.

    `keep_alive` is the seconds for which an idle connection is kept. `verify` is True, False, or a CA file or folder.
    `cert` is a client certificate: one file that also holds the key, or a pair of certificate and key.
    """

    connect_timeout: float = 5.0
    keep_alive: float = 30.0
    verify: bool | Path = True
    cert: Path | tuple[Path, Path] | None = None
