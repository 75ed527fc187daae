"""The servers that the user has named, and the settings file that lists them."""

import ipaddress
import os
import re
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote, urlsplit

import platformdirs
from pydantic import AfterValidator, Field, ValidationError, field_validator, model_validator

from napari_pe.base.errors import ActionError, FileError
from napari_pe.base.files import Record, VersionedFile, first_fault

OWN_TITLE = "NAPARI_PE"
Login = Literal["none", "password", "token"]
PASSWORD_VARIABLE, TOKEN_VARIABLE = "NAPARI_PE_PACS_PASSWORD", "NAPARI_PE_PACS_TOKEN"
USER_VARIABLE = "NAPARI_PE_PACS_USER"


def check_title(title: str) -> str:
    """Return an AE title without its padding, or raise `ValueError`."""
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title := title.strip()):
        raise ValueError("an AE title has 1 to 16 ASCII characters, and no backslash")
    return title


class Server(Record):
    """How to reach a PACS. It holds no password and no token."""

    address: str
    """`http(s)://...` for DICOMweb, or `dicom://AE@HOST:PORT` for DIMSE (`dicoms://` with TLS)."""
    name: str = ""
    login: Login = "none"
    user: str = ""
    login_without_tls: bool = False
    """Whether a password or token may cross the network in the clear."""
    authority: str = ""
    """A PEM file of the authority that signed the server's certificate, if not the system's."""
    certificate: str = ""
    """A PEM file of our own certificate and key, for a server that asks for one."""
    own_title: Annotated[str, AfterValidator(check_title)] = OWN_TITLE
    move_port: int | None = Field(default=None, ge=1, le=65535)
    """Where the server sends images to `own_title`. With it they come by C-MOVE, else by C-GET."""
    timeout_seconds: float = Field(default=30, gt=0, le=3600)

    @field_validator("address")
    @classmethod
    def _usable(cls, address: str) -> str:
        """No complaint quotes the address, because a password may have been typed into it."""
        expected = "expected http(s)://HOST/PATH or dicom://AE@HOST:PORT"
        try:
            parts = urlsplit(address := address.strip().rstrip("/"))
            port = parts.port
        except ValueError:
            raise ValueError(expected) from None
        web = parts.scheme in ("http", "https")
        if parts.password is not None or parts.query or parts.fragment or (web and parts.username):
            raise ValueError(
                f"it must hold no login. Set {USER_VARIABLE} and {PASSWORD_VARIABLE}, or "
                f"{TOKEN_VARIABLE}, or set the server up in the viewer"
            )
        dimse = parts.scheme in ("dicom", "dicoms") and parts.username and port and not parts.path
        if not (parts.hostname and (web or dimse)):
            raise ValueError(expected)
        if dimse:
            check_title(unquote(parts.username or ""))
        return parts.geturl()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.login != "none" and not self.is_web:
            raise ValueError("a password or token is for DICOMweb. DIMSE knows us by our AE title")
        if self.login == "password" and not self.user:
            raise ValueError("a password needs a user name")
        if self.login != "none" and not (self.uses_tls or self.is_local or self.login_without_tls):
            raise ValueError("a login over http:// can be read by others. Use https://")
        if self.move_port and (self.is_web or self.uses_tls):
            raise ValueError("C-MOVE is for dicom:// addresses only")
        return self

    @classmethod
    def checked(cls, **fields: Any) -> Self:
        """Return a server, or refuse its fields in a line for the user."""
        try:
            return cls(**fields)
        except ValidationError as error:
            fault = first_fault(error).removeprefix("content: ").replace("own_title: ", "")
            raise ActionError(f"The server cannot be used: {fault}.") from None

    def __str__(self) -> str:
        return f"{self.name} ({self.address})" if self.name else self.address

    @property
    def is_web(self) -> bool:
        """Whether it speaks DICOMweb, and not DIMSE."""
        return self.address.startswith("http")

    @property
    def uses_tls(self) -> bool:
        """Whether connections to it are encrypted."""
        return self.address.startswith(("https:", "dicoms:"))

    @property
    def is_local(self) -> bool:
        """Whether it is on this machine."""
        with suppress(ValueError):
            return ipaddress.ip_address(self.host).is_loopback
        return self.host == "localhost"

    @property
    def host(self) -> str:
        """Its name or IP address."""
        return urlsplit(self.address).hostname or ""

    @property
    def port(self) -> int:
        """A DIMSE server's port."""
        return urlsplit(self.address).port or 0

    @property
    def title(self) -> str:
        """A DIMSE server's AE title."""
        return unquote(urlsplit(self.address).username or "").strip()

    def tls_context(self) -> ssl.SSLContext:
        """Return a context that verifies the server's certificate and name."""
        file = self.authority
        try:
            context = ssl.create_default_context(cafile=Path(file).expanduser() if file else None)
            if file := self.certificate:
                # Without a password, OpenSSL would ask for one on the terminal.
                context.load_cert_chain(Path(file).expanduser(), password="")
        except OSError as error:
            raise FileError(file, "not a PEM file that can be read without a password.") from error
        return context


class PacsSettings(VersionedFile):
    """`pacs.json`: the servers, and how much of the disk fetched scans may take."""

    servers: tuple[Server, ...] = ()
    cache_gb: float = Field(default=20, ge=0)

    @staticmethod
    def path() -> Path:
        """Return where the settings are kept."""
        folder = os.environ.get("NAPARI_PE_SETTINGS")
        default = platformdirs.user_config_path("napari-pe", appauthor=False)
        return (Path(folder).expanduser() if folder else default) / "pacs.json"

    @classmethod
    def current(cls) -> Self:
        """Return the stored settings. Without any, there is no server."""
        return cls.load(cls.path()) if cls.path().exists() else cls()

    def store(self) -> None:
        """Make these the current settings."""
        self.save(self.path(), durable=True)

    def named(self, name: str) -> Server | None:
        """Return the server of this name, in any case."""
        return next((s for s in self.servers if s.name.casefold() == name.casefold()), None)

    def replacing(self, old: Server | None, new: Server | None) -> Self:
        """Return the settings without the server `old`, and with `new`."""
        kept = [server for server in self.servers if server != old]
        if new and (not new.name or "://" in new.name):
            raise ActionError("Give the server a short name.")
        if new and self.named(new.name) in kept:
            raise ActionError(f"There is a server named {new.name} already.")
        servers = sorted([*kept, *filter(None, [new])], key=lambda server: server.name.casefold())
        return self.model_copy(update={"servers": tuple(servers)})


def find_server(server: Server | str, **changes: Any) -> Server:
    """Return the server that a name in the settings, or an address, means.

    An address takes its login from the environment. `changes` are fields to set, unless None.
    """
    fields: dict[str, Any]
    if isinstance(server, Server):
        fields = dict(server)
    elif re.search("[:/@]", server) and not PacsSettings.current().named(server):
        fields = {"address": server}
        if server.strip().lower().startswith("http"):
            if os.environ.get(TOKEN_VARIABLE):
                fields["login"] = "token"
            elif os.environ.get(PASSWORD_VARIABLE):
                fields |= {"login": "password", "user": os.environ.get(USER_VARIABLE, "")}
    elif found := (settings := PacsSettings.current()).named(server):
        fields = dict(found)
    else:
        known = ", ".join(one.name for one in settings.servers) or "none"
        raise ActionError(
            f"No server is named {server} (set up: {known}). "
            "Give a name, http(s)://HOST/PATH or dicom://AE@HOST:PORT."
        )
    return Server.checked(**fields | {k: v for k, v in changes.items() if v is not None})
