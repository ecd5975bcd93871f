"""Where a server may be reached, and with which token."""

import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

LOOPBACK = "127.0.0.1"
MIN_TOKEN = 16


def check_token(token: str) -> None:
    if not isinstance(token, str) or not re.fullmatch(f"[!-~]{{{MIN_TOKEN},}}", token):
        raise ValueError(
            f"The token needs {MIN_TOKEN} characters or more, all ASCII and with no space. To make "
            'one: python -c "import secrets; print(secrets.token_hex())"'
        )


@dataclass(frozen=True)
class Address:
    host: str = LOOPBACK  # That it listens on. An unspecified one, as 0.0.0.0 is, stands for all.
    url: str | None = None  # At which a reverse proxy shows it.

    def __post_init__(self) -> None:
        if self.url is not None and not re.fullmatch(r"https?://[\w.:\[\]-]+[\w/.~-]*", self.url):
            raise ValueError(f"The URL must be like https://example.org/search; got {self.url!r}.")

    @property
    def is_private(self) -> bool:
        """Tell whether it is meant for this machine alone."""
        return self.url is None and self.host in (LOOPBACK, "localhost", "::1")

    @property
    def is_everywhere(self) -> bool:
        return self.host in ("0.0.0.0", "::")

    @property
    def prefix(self) -> str:
        return urlsplit(self.url or "").path.rstrip("/")

    def has_host(self, header: str) -> bool:
        """Any port will do, as through a tunnel. A stranger's name that leads here will not.

        No stranger can make a number lead elsewhere, so a server on all addresses takes any.
        """
        name = re.sub(r":\d*$", "", header.lower()).strip("[]")
        known = LOOPBACK, "localhost", self.host.lower(), urlsplit(self.url or "").hostname
        return name in known or (self.is_everywhere and _is_number(name))

    def has_origin(self, origin: str, host_header: str) -> bool:
        """A proxy may pass on the browser's Host, or put its own."""
        public = "/".join((self.url or "").lower().split("/")[:3])
        public = re.sub(r"^(https://.*):443$|^(http://.*):80$", r"\1\2", public)
        own = [f"http://{host_header}", f"https://{host_header}"]
        return origin in own or bool(public and origin == public)


def _is_number(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
