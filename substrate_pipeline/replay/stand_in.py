"""The server that stands in for every provider, on 127.0.0.1."""

import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from substrate_pipeline.replay.asking import read_request
from substrate_pipeline.replay.script import Reply, Script

_UNKNOWN_PATHS_KEPT = 3


class StandIn:
    """Plays any number of scripts at once, each under a path that no other run can guess."""

    def __init__(self) -> None:
        self._scripts: dict[str, Script] = {}
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=1024)
        # Otherwise each reply waits for the client to acknowledge its headers.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._address = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        config = uvicorn.Config(
            self._serve,
            interface="asgi3",
            loop="asyncio",
            http=H11Protocol,
            ws="none",
            lifespan="off",
            log_config=None,
            server_header=False,
            # Closing an idle connection just as a retry comes would be a failure in no scenario.
            timeout_keep_alive=3600,
            timeout_graceful_shutdown=1,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=[[self._socket]], daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.should_exit = True
        self._thread.join()
        self._socket.close()

    @contextmanager
    def playing(self, script: Script, secret: str | None = None) -> Iterator[str]:
        """Yield the base URL at which the script answers."""
        secret = secret or secrets.token_hex(12)
        self._scripts[secret] = script
        try:
            yield f"{self._address}/{secret}"
        finally:
            del self._scripts[secret]

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        secret, _, path = scope["path"].removeprefix("/").partition("/")
        script = self._scripts.get(secret)
        with suppress(ClientDisconnect):
            asked = read_request(f"/{path}", await request.body())
            if script and asked and request.method == "POST":
                await self._send(script.reply(asked, request.headers), request, send)
                return
            if script and len(script.unknown_paths) < _UNKNOWN_PATHS_KEPT:
                script.unknown_paths.append(f"{request.method} /{path}")
            error = {"message": "Substrate's stand-in does not serve this.", "type": "not_found"}
            await JSONResponse({"error": error}, 404)(scope, receive, send)

    async def _send(self, reply: Reply, request: Request, send: Send) -> None:
        if reply.status:
            headers = [(name.encode(), value.encode()) for name, value in reply.headers.items()]
            await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        for chunk in reply.chunks:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
        if reply.ending == "complete":
            await send({"type": "http.response.body"})
            return
        if reply.ending == "hang up":
            self._hang_up(request)
        while (await request.receive())["type"] != "http.disconnect":
            pass

    def _hang_up(self, request: Request) -> None:
        """ASGI has no way to do this, so the connection is looked up in the server."""
        for connection in self._server.server_state.connections:
            if isinstance(connection, H11Protocol) and connection.client == request.scope["client"]:
                connection.transport.close()
