"""Who may ask."""

from dataclasses import dataclass
from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.responses import Response

from acclimate.errors import SettingError
from acclimate.server.replies import refusal

TOKEN_VARIABLE = "ACCLIMATE_TOKEN"


@dataclass(frozen=True)
class Access:
    """Who is served: holders of the token if there is one, else `anyone` or only this machine."""

    token: str | None = None
    anyone: bool = False

    def check_host(self, host: str) -> None:
        if not (self.token or self.anyone or is_loopback(host)):
            raise SettingError(
                f"other machines could reach {host or 'every address'}, and read, change or delete "
                f"any stream. Set a bearer token in {TOKEN_VARIABLE}, or pass --no-auth if "
                "something in front of the server checks who is asking"
            )

    def refuse(self, headers: dict[bytes, bytes]) -> Response | None:
        if self.token:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not compare_digest(
                given.strip(), self.token.encode()
            ):
                return refusal(401, "send the server's token as `Authorization: Bearer TOKEN`")
        elif not (self.anyone or _is_local(headers.get(b"host", b""), headers.get(b"origin"))):
            return refusal(
                403,
                "without a token, this server answers only requests to localhost that come from "
                f"no other web page; set {TOKEN_VARIABLE}, or pass --no-auth",
            )
        return None


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=16)
def _is_local(host: bytes, origin: bytes | None) -> bool:
    """Any web page that the user opens can post to loopback, directly or by rebinding its name."""
    try:
        name = urlsplit(b"//" + host).hostname or b""
    except ValueError:
        return False
    return is_loopback(name.decode()) and origin in (None, b"http://" + host)
