"""Where a Nomad is and how to be let in, from the variables that the `nomad` command reads."""

import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from serai.model.problem import SeraiError

_DEFAULT_ADDRESS = "http://127.0.0.1:4646"
_FORM = "Write Nomad's address like http://127.0.0.1:4646, https://nomad.example:4646 or unix:///run/nomad.sock."


@dataclass(frozen=True)
class NomadSettings:
    address: str
    """Without any password, so it may be shown."""
    token: str = field(default="", repr=False)
    basic_auth: tuple[str, str] | None = field(default=None, repr=False)
    withheld: bool = False
    """NOMAD_TOKEN is set, and is not used because NOMAD_ADDR says that it is another server's."""
    is_usual: bool = True
    """The `nomad` command goes to this address without being told."""
    region: str = ""
    ca_cert: str = ""
    ca_path: str = ""
    client_cert: str = ""
    client_key: str = ""
    server_name: str = ""
    skip_verify: bool = False

    @classmethod
    def read(cls, url: str, environ: Mapping[str, str]) -> "NomadSettings":
        def setting(name: str) -> str:
            return environ.get(f"NOMAD_{name}", "").strip()

        address, login = _split_address(url)
        # Scripts that were written for Nomad reach serai through these same variables.
        foreign = bool(setting("ADDR")) and not same_server(setting("ADDR"), address)
        token, basic = ("", "") if foreign else (setting("TOKEN"), setting("HTTP_AUTH"))
        if not (token.isascii() and token.isprintable()):
            raise SeraiError("NOMAD_TOKEN holds a character that no token has.")
        if bool(setting("CLIENT_CERT")) != bool(setting("CLIENT_KEY")):
            raise SeraiError("Set both NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY, or neither.")
        user, _, password = basic.partition(":")
        return cls(
            address=address,
            token=token,
            basic_auth=login or ((user, password) if basic else None),
            withheld=foreign and bool(setting("TOKEN")),
            is_usual=same_server(setting("ADDR") or _DEFAULT_ADDRESS, address),
            region=setting("REGION"),
            ca_cert=setting("CACERT"),
            ca_path=setting("CAPATH"),
            client_cert=setting("CLIENT_CERT"),
            client_key=setting("CLIENT_KEY"),
            server_name=setting("TLS_SERVER_NAME"),
            skip_verify=setting("SKIP_VERIFY").lower() in ("1", "t", "true"),
        )

    def tls(self) -> ssl.SSLContext:
        if not self.address.startswith("https:"):
            return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            context = ssl.create_default_context(cafile=self.ca_cert or None, capath=self.ca_path or None)
        except OSError as error:
            raise SeraiError(f"Cannot use NOMAD_CACERT or NOMAD_CAPATH: {_cause(error)}.") from None
        if self.client_cert:
            try:
                context.load_cert_chain(self.client_cert, self.client_key, password="")
            except OSError as error:
                raise SeraiError(f"Cannot use NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY: {_cause(error)}.") from None
        if self.skip_verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context


def same_server(one: str, other: str) -> bool:
    """Whether two URLs are ways to write one address."""
    try:
        return _place(one) == _place(other)
    except ValueError:
        return False


def _place(url: str) -> tuple[str, int, str]:
    parts = urlsplit(url.strip())
    host = "127.0.0.1" if parts.hostname == "localhost" else parts.hostname or ""
    return host, parts.port or (443 if parts.scheme == "https" else 80), _base_path(parts.path)


def _base_path(path: str) -> str:
    """The path under which the API is. An address that was copied from a browser goes on with a page of the UI."""
    return f"{path}/".partition("/ui/")[0].rstrip("/").removesuffix("/v1")


def _split_address(url: str) -> tuple[str, tuple[str, str] | None]:
    """The address, and the user and password that were written in it. No error quotes it, for the password's sake."""
    try:
        parts = urlsplit(url.strip())
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        raise SeraiError(_FORM) from None
    if parts.scheme == "unix" and parts.path:
        return f"unix://{parts.path}", None
    if parts.scheme not in ("http", "https") or not has_host or not url.strip().isprintable():
        raise SeraiError(_FORM)
    login = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{_base_path(parts.path)}", login


def _cause(error: OSError) -> str:
    return "a file is not the PEM that it should be" if isinstance(error, ssl.SSLError) else str(error.strerror)
