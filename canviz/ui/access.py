"""Who may reach the app, and what its pages may load."""

import hmac
import ipaddress
import os
import secrets
from functools import cache
from urllib.parse import quote, unquote, urlsplit

import streamlit as st
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from canviz.ui import proxies

TOKEN_VARIABLE = "CANVIZ_TOKEN"  # noqa: S105
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:; frame-ancestors 'self'"
# Only the browser knows its address behind a proxy. Its POST tells us, along with the token.
_WELCOME = """<!doctype html><title>canviz</title><script>
const rest = new URL(location);
rest.searchParams.delete("token");
fetch(location, {method: "POST"}).finally(() => location.replace(rest));
</script>"""
_STRANGER = (
    "This server answers only as localhost. Behind a proxy, open the link with the token that "
    "canviz printed, or name the proxy's address: canviz serve --url ADDRESS."
)


def is_loopback(host: str | None) -> bool:
    """Whether only this machine can reach the host."""
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def is_shared() -> bool:
    """Whether other machines can reach the server. If so it needs the token, and is read-only."""
    return not is_loopback(st.get_option("server.address"))


@cache
def token() -> str:
    """The secret that lets a browser in under any address."""
    return os.environ.get(TOKEN_VARIABLE) or secrets.token_urlsafe(24)


class Guard:
    """Stands before Streamlit, whose own check of a foreign origin would call an outside host."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Content-Security-Policy"] = " ".join([_POLICY, *proxies.framers()])
                headers["Referrer-Policy"] = "same-origin"
            await send(message)

        response = _intercept(HTTPConnection(scope))
        if response and scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        elif response:
            await response(scope, receive, send_with_policy)
        else:
            await self._app(_as_if_direct(scope), receive, send_with_policy)


def _intercept(request: HTTPConnection) -> Response | None:
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    site = host if origin is None else origin.partition("://")[2]
    cookie = f"canviz-{st.get_option('server.port')}"
    if (base := proxies.base_path()) and request.scope["path"] == base:
        return RedirectResponse(f"{base}/?{request.url.query}".rstrip("?"))
    if _same(request.query_params.get("token"), token()):
        welcome = HTMLResponse(_WELCOME, headers={"Cache-Control": "no-store"})
        welcome.set_cookie(cookie, _ticket(site), path=None, httponly=True)
        return welcome
    # Any page can make a browser send its cookies, so a ticket vouches only for its own site.
    ticket = request.cookies.get(cookie, "")
    vouched = unquote(ticket.rpartition("~")[0])
    admitted, named = _same(ticket, _ticket(vouched)), proxies.named()
    if site not in (host, named and named.netloc, admitted and vouched):
        return PlainTextResponse("Requests from other sites are refused.", 403)
    if not is_shared():
        name = _hostname(host)
        known = admitted or is_loopback(name) or (named and name == named.hostname)
        return None if known else PlainTextResponse(_STRANGER, 403)
    if not admitted:
        return PlainTextResponse(
            "Open the link that `canviz serve` printed: it holds a token.", 401
        )
    if "upload_file" in request.scope["path"]:
        return PlainTextResponse("A shared app is read-only.", 403)
    return None


def _as_if_direct(scope: Scope) -> Scope:
    """The request without its Origin, which has been judged, or a base path that a proxy kept."""
    path, base = scope["path"], proxies.base_path()
    if base and path.startswith(f"{base}/"):
        path = path.removeprefix(base)
    headers = [(name, value) for name, value in scope["headers"] if name != b"origin"]
    return {**scope, "path": path, "raw_path": quote(path).encode(), "headers": headers}


def _hostname(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None


def _ticket(site: str) -> str:
    signature = hmac.new(token().encode(), site.encode(), "sha256").hexdigest()
    return f"{quote(site, safe='')}~{signature}"


def _same(given: str | None, secret: str) -> bool:
    return hmac.compare_digest((given or "").encode(), secret.encode())
