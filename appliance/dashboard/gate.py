"""The one check that every request passes before any route sees it."""

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from appliance.service.running import LOOPBACK

HOSTS = [LOOPBACK, "localhost"]


class Gate:
    """Turns away other web pages that reach for the dashboard through the user's browser.

    Streamlit would judge a foreign origin by asking an outside service for this machine's address.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or _is_own(Headers(scope=scope)):
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            await PlainTextResponse("Unknown host or origin.", 400)(scope, receive, send)


def _is_own(headers: Headers) -> bool:
    host = headers.get("host", "")
    return host.partition(":")[0] in HOSTS and headers.get("origin") in (None, f"http://{host}")
