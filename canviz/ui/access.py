"""Who may reach the app, and what its pages may load."""

import hmac
import ipaddress
import os
import secrets
from functools import cache
from urllib.parse import urlsplit

import streamlit as st
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

TOKEN_VARIABLE = "CANVIZ_TOKEN"  # noqa: S105
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:; frame-ancestors 'self'"
    ),
    "Referrer-Policy": "same-origin",
}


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
    """The secret in a shared app's link."""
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
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        response = _intercept(HTTPConnection(scope))
        if response and scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await (response or self._app)(scope, receive, send_with_policy)


def _intercept(request: HTTPConnection) -> Response | None:
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    if origin is not None and urlsplit(origin).netloc != host:
        return PlainTextResponse("Requests from other sites are refused.", 403)
    if not is_shared():
        if is_loopback(urlsplit(f"//{host}").hostname):
            return None
        return PlainTextResponse("This server answers only as localhost.", 403)
    cookie = f"canviz-{st.get_option('server.port')}"
    if _is_token(request.query_params.get("token")):
        rest = request.url.remove_query_params("token")
        response = RedirectResponse("/" + rest.path.lstrip("/") + f"?{rest.query}".rstrip("?"))
        response.set_cookie(cookie, token(), httponly=True)
        return response
    if not _is_token(request.cookies.get(cookie)):
        return PlainTextResponse(
            "Open the link that `canviz serve` printed: it holds a token.", 401
        )
    if "upload_file" in request.url.path:
        return PlainTextResponse("A shared app is read-only.", 403)
    return None


def _is_token(given: str | None) -> bool:
    return hmac.compare_digest((given or "").encode(), token().encode())
