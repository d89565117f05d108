"""`explore`: a live page for one scenario, served to this machine alone."""

from __future__ import annotations

import json
import os
import socket
import sys
import time
import webbrowser
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import partial
from pathlib import Path
from threading import Event, Thread
from typing import Any
from urllib.parse import urlencode

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from bnkit import limits
from bnkit.errors import Error, InvalidQuery, TooLarge
from bnkit.language.questions import Evidence, read_evidence
from bnkit.model.network import Network
from bnkit.model.question import Intervention, Observation
from bnkit.views import html, live
from bnkit.views.draw import Diagram

_PAGE = Path(__file__).with_name("page")
_LOOPBACK = "127.0.0.1"
_PICTURES = {"svg": "image/svg+xml", "png": "image/png", "pdf": "application/pdf"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def explore(
    network: Network, evidence: Evidence = None, *, port: int = 0, browser: bool = True, engine: str = "bnkit"
) -> None:
    """Serve the live page until interrupted. It prints the address; port 0 means any that is free."""
    start = urlencode(list(_opening(network, evidence)))
    with serving(network, port=port, engine=engine) as address, suppress(KeyboardInterrupt):
        address += f"?{start}" * bool(start)
        print(address, flush=True)
        print("Press Ctrl-C to stop.", file=sys.stderr)
        if browser:
            Thread(target=webbrowser.open, args=[address], daemon=True).start()
        while True:
            time.sleep(3600)


def _opening(network: Network, evidence: Evidence) -> Iterator[tuple[str, str]]:
    """Plain findings are put as if they had been clicked, so that a click can clear them."""
    clicked = set()
    for finding in read_evidence(network, evidence):
        if isinstance(finding, Observation | Intervention) and finding.variable not in clicked:
            clicked.add(finding.variable)
            variable = network.variables[finding.variable]
            kind = "do" if isinstance(finding, Intervention) else "see"
            yield f"{kind}.{variable.name}", variable.states[finding.state]
        else:
            yield "given", finding.text


@contextmanager
def serving(network: Network, *, port: int = 0, engine: str = "bnkit") -> Iterator[str]:
    """Yields the page's address. The server has a thread of its own, since a notebook's already runs a loop."""
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except (OSError, OverflowError) as error:
        reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise InvalidQuery(
            f"cannot listen on port {port}: {reason}", fix="Leave out --port for a free one."
        ) from None
    # Otherwise a small reply waits some 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    stopping = Event()

    def stop_if_asked(share: float) -> None:
        if stopping.is_set():
            raise Error("the server has stopped")

    with limits.limited(progress=stop_if_asked):
        application = _application(live.Watched(network), engine)
    config = uvicorn.Config(
        application, log_config=None, access_log=False, lifespan="off", ws="none", proxy_headers=False
    )
    server = uvicorn.Server(config)
    thread = Thread(target=server.run, args=[[listener]], daemon=True)
    with listener:
        thread.start()
        try:
            yield f"http://{_LOOPBACK}:{listener.getsockname()[1]}/"
        finally:
            stopping.set()
            server.should_exit = True
            thread.join(3)


def _application(watched: live.Watched, engine: str) -> Starlette:
    context = copy_context()

    def route(path: str, respond: Callable[[live.Address], Response]) -> Route:
        def endpoint(request: Request) -> Response:
            # The limits are a context variable, which a worker thread would not inherit.
            return context.copy().run(respond, live.Address(tuple(request.query_params.multi_items())))

        return Route(path, endpoint)

    def file(path: str, name: str, kind: str, extra: str = "") -> Route:
        content = extra + (_PAGE / name).read_text(encoding="utf-8")
        return route(path, lambda _: Response(content, headers=_HEADERS, media_type=kind))

    def view(address: live.Address) -> Response:
        found: dict[str, Any] = {"version": watched.version()}
        with _noting_errors(found):
            found["outline"] = live.outline(watched.network())
            found |= live.view(watched.at(address), address, engine)
        return _json(found)

    def working(address: live.Address) -> Response:
        found: dict[str, Any] = {}
        with _noting_errors(found):
            found |= live.working(watched.at(address), address, engine)
        return _json(found)

    def picture(format: str, address: live.Address) -> Response:
        found: dict[str, Any] = {}
        with _noting_errors(found):
            content = Diagram(live.scene_at(watched.at(address), address, engine)).render(format)
            return Response(content, headers=_HEADERS, media_type=_PICTURES[format])
        return PlainTextResponse(found["error"], 422, _HEADERS)

    routes = [
        file("/", "explore.html", "text/html"),
        file("/explore.js", "explore.js", "text/javascript"),
        file("/camera.js", "camera.js", "text/javascript"),
        file("/explore.css", "explore.css", "text/css", html.STYLE),
        route("/version", lambda _: _json({"version": watched.version()})),
        route("/view", view),
        route("/working", working),
        *(route(f"/diagram.{format}", partial(picture, format)) for format in _PICTURES),
    ]
    hosts = Middleware(TrustedHostMiddleware, allowed_hosts=[_LOOPBACK, "localhost"], www_redirect=False)
    return Starlette(routes=routes, middleware=[hosts, Middleware(_own_origin_only)])


@contextmanager
def _noting_errors(found: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except Error as error:
        found["error"] = str(error)
    except (MemoryError, RecursionError):
        found["error"] = str(TooLarge("this is too large, or nested too deeply, for this machine"))


def _json(data: Mapping[str, Any]) -> Response:
    # Escaped to ASCII, since a file's stray byte is held as a character that UTF-8 cannot encode.
    return Response(json.dumps(data, allow_nan=False), headers=_HEADERS, media_type="application/json")


def _own_origin_only(app: ASGIApp) -> ASGIApp:
    """Any site that is open in the browser can send requests to this machine; the browser says which sent them."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        own = f"http://{headers.get('host')}"
        ours = headers.get("origin", own) == own and headers.get("sec-fetch-site", "none") in (
            "same-origin",
            "none",
        )
        refusal = PlainTextResponse(
            "Requests from other sites are refused. Paste the address into the browser.", 403
        )
        await (app if ours else refusal)(scope, receive, send)

    return guarded
