"""The app's address as a browser sees it, when a proxy or a notebook server stands in between."""

import os
import sys
from urllib.parse import SplitResult, urlsplit

import streamlit as st

from canviz.errors import InputError

URL_VARIABLE = "CANVIZ_URL"
_COLAB_FRAMES = ("https://colab.research.google.com", "https://*.googleusercontent.com")
_named: list[SplitResult] = []


def name(url: str | None, port: int) -> None:
    """Trust this address, or else the one in CANVIZ_URL or Colab's. "{port}" stands for `port`."""
    url = url or os.environ.get(URL_VARIABLE)
    if not url and in_colab():
        url = sys.modules["google.colab"].output.eval_js(f"google.colab.kernel.proxyPort({port})")
    _named[:] = [_parsed(url.replace("{port}", str(port)))] if url else []


def named() -> SplitResult | None:
    """The address that the user named, with no final slash."""
    if not _named and os.environ.get(URL_VARIABLE):  # under `streamlit run`
        name(None, st.get_option("server.port"))
    return _named[0] if _named else None


def base_path() -> str:
    """The path of the named address, unless Streamlit has been given a base path of its own."""
    address = named()
    return address.path if address and not st.get_option("server.baseUrlPath") else ""


def in_colab() -> bool:
    """Whether this process is a notebook's on Google Colab."""
    return "google.colab" in sys.modules


def framers() -> tuple[str, ...]:
    """The other sites that may show the app in a frame."""
    return _COLAB_FRAMES if in_colab() else ()


def jupyter_path(port: int) -> str:
    """Where jupyter-server-proxy has this `port`, from the root of the notebook server's site."""
    prefix = os.environ.get("JUPYTERHUB_SERVICE_PREFIX") or os.environ.get("NB_PREFIX") or ""
    return f"{prefix.rstrip('/')}/proxy/{port}"


def _parsed(url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        usual = parts.port == {"http": 80, "https": 443}[parts.scheme]
        if parts.hostname and not (parts.query or parts.fragment or parts.username):
            site = parts.netloc.rpartition(":")[0] if usual else parts.netloc  # as an Origin has it
            return parts._replace(netloc=site.lower(), path=parts.path.rstrip("/"))
    except ValueError, KeyError:
        pass
    raise InputError(
        f"{url!r} should be the app's whole address, as in https://example.org/canviz."
    )
