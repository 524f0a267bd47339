"""Turning SERAI_REDIS_URL into a way to connect.

redis://[user:password@]host:port/db
rediss://...?ssl_ca_certs=FILE&ssl_certfile=FILE&ssl_keyfile=FILE
unix:///path?db=0
redis+sentinel://[user:password@]host:port,host:port/primary[/db][?sentinel_password=...]
"""

from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import redis

from serai.model.problem import SeraiError

SENTINEL_PORT = 26379
SENTINEL_TIMEOUT_S = 1.0


def redacted(url: str) -> str:
    """The address without anything that may be a credential."""
    scheme, _, rest = url.partition("://")
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"


def connector(url: str) -> Callable[..., redis.Redis]:
    try:
        if url.startswith(("redis+sentinel://", "rediss+sentinel://")):
            return _through_sentinel(url)
        redis.connection.parse_url(url)  # type: ignore[no-untyped-call]
    except ValueError:
        # The cause would quote the URL, and so perhaps a password.
        raise SeraiError(
            "The Redis URL cannot be read: write it like redis://user:password@host:6379/0, "
            "with special characters percent-encoded."
        ) from None
    return partial(redis.Redis.from_url, url)


def _through_sentinel(url: str) -> Callable[..., redis.Redis]:
    parts = urlsplit(url)
    primary, _, database = parts.path.strip("/").partition("/")
    hosts = [urlsplit(f"//{host}") for host in parts.netloc.rpartition("@")[2].split(",")]
    sentinels = [(host.hostname or "127.0.0.1", host.port or SENTINEL_PORT) for host in hosts]
    if not primary:
        raise SeraiError("A Sentinel URL names its primary: redis+sentinel://host:26379,host:26379/NAME/0.")
    query = dict(parse_qsl(parts.query))
    tls: dict[str, Any] = {key: value for key, value in query.items() if key.startswith("ssl_")}
    if parts.scheme.startswith("rediss"):
        tls["ssl"] = True
    login = {"username": unquote(parts.username or "") or None, "password": unquote(parts.password or "") or None}
    db = int(database or 0)

    def connect(**options: Any) -> redis.Redis:
        sentinel_options = {
            "username": query.get("sentinel_username"),
            "password": query.get("sentinel_password"),
            "socket_timeout": SENTINEL_TIMEOUT_S,
            "socket_connect_timeout": SENTINEL_TIMEOUT_S,
            "retry": options["retry"],
            **tls,
        }
        sentinel: Any = redis.Sentinel(sentinels, sentinel_kwargs=sentinel_options)
        client: redis.Redis = sentinel.master_for(unquote(primary), db=db, **login, **tls, **options)
        return client

    return connect
