"""Have the browser fetch Plotly at once. Streamlit would wait for the first chart to arrive."""

from functools import cache
from importlib.resources import files

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class Preload:
    """Names Plotly's script in the headers of the Overview, which always has a chart."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_hint(message: Message) -> None:
            if message["type"] == "http.response.start" and _hint():
                MutableHeaders(scope=message).append("Link", _hint())
            await send(message)

        await self._app(scope, receive, send_with_hint if scope.get("path") == "/" else send)


@cache
def _hint() -> str:
    folder = files("streamlit") / "static" / "static" / "js"
    names = [script.name for script in folder.iterdir()] if folder.is_dir() else []
    wanted = (name for name in names if name.startswith("PlotlyChart.") and name.endswith(".js"))
    return ", ".join(f"<./static/js/{name}>; rel=modulepreload" for name in wanted)
