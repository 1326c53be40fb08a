"""The Ray Serve application.

A `Worlds` replica runs `quark serve` on one GPU. Each player holds one of its
`max_ongoing_requests`, so Serve's router is what finds a free world. `Gateway` serves the page,
checks who asks, and passes messages between a player and the replica that it was given.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
from collections.abc import AsyncIterator, Mapping
from typing import Any

import aiohttp
import ray
from ray import serve
from ray.serve.handle import DeploymentHandle
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from quark import _native
from quark._program import child_command
from quark.errors import Error, InputError
from quark.ray._cluster import share_of_cluster

PROGRAM_OPTIONS = ("model", "image", "seed", "quant", "schedule", "quality")
OTHER_OPTIONS = ("device", "max_worlds", "replicas", "token", "allow_host")
SECONDS_TO_FIND_A_WORLD = 3
MOST_CONNECTIONS = 10_000


class Worlds:
    async def __init__(self, arguments: list[str]) -> None:  # type: ignore[misc]
        self.token = _native.make_token()
        self.process = await asyncio.create_subprocess_exec(
            *child_command(
                "serve", "--host", ray.util.get_node_ip_address(), "--port", 0, *arguments
            ),
            env=os.environ | {"QUARK_TOKEN": self.token},
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        assert self.process.stdout
        said = []
        async for line in self.process.stdout:
            said.append(line.decode(errors="replace").strip())
            if said[-1].startswith("Play at "):
                self.address = said[-1].removeprefix("Play at ")
            if said[-1].startswith("quark: note: ready"):
                self.said_since = asyncio.create_task(self.process.stdout.read())
                return
        raise Error("\n".join(said))

    async def hold_world(self) -> AsyncIterator[tuple[str, str]]:
        """Tells where to play, and counts as a request until it is cancelled."""
        yield self.address, self.token
        await self.process.wait()

    async def check_health(self) -> None:
        if self.process.returncode is not None:
            said = (await self.said_since).decode(errors="replace")
            raise Error(f"quark serve ended with status {self.process.returncode}: {said}")

    async def __del__(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            self.process.terminate()
        await self.process.wait()


class Gateway:
    def __init__(self, worlds: DeploymentHandle[Any], token: str, hosts: list[str]) -> None:
        self.worlds = worlds.options(stream=True)
        self.site = _native.Site(token, hosts)

    async def respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = Headers(scope=scope)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        reply = self.site.respond(
            scope.get("method", "GET"),
            path,
            {name: ",".join(given.getlist(name)) for name in given},
        )
        if scope["type"] == "websocket":
            player = WebSocket(scope, receive, send)
            if reply.kind != _native.ReplyKind.WORLD:
                return await player.close()
            await player.accept(reply.headers.get("Sec-WebSocket-Protocol"))
            with contextlib.suppress(WebSocketDisconnect):
                await self.admit(player)
            return None

        body = (
            reply.body.replace("--allow-host ", "allow_host=")
            if reply.status == 403
            else reply.body
        )
        response = Response(body, reply.status, reply.headers)
        if reply.kind == _native.ReplyKind.HEALTH:
            response = PlainTextResponse("ok\n")
        elif reply.kind != _native.ReplyKind.COMPLETE:
            response = PlainTextResponse("On Ray, Ray exports the metrics.\n", 404)
        return await response(scope, receive, send)

    async def admit(self, player: WebSocket) -> None:
        holding = self.worlds.hold_world.remote()
        try:
            try:
                address, token = await asyncio.wait_for(anext(holding), SECONDS_TO_FIND_A_WORLD)
            except asyncio.TimeoutError:
                return await refuse(player, "full", 1013, "all of the cluster's worlds are in use")
            async with (
                aiohttp.ClientSession(headers={"Authorization": f"Bearer {token}"}) as client,
                client.ws_connect(f"{address}v1/world", heartbeat=20) as world,
            ):
                await relay(player, world)
        except (aiohttp.ClientError, ConnectionError, ray.exceptions.RayError):
            await refuse(player, "failed", 1011, "the machine that ran this world was lost")
        finally:
            holding.cancel()


async def refuse(player: WebSocket, code: str, status: int, message: str) -> None:
    await player.send_text(json.dumps({"type": "error", "code": code, "message": message}))
    await player.close(status, code)


async def relay(player: WebSocket, world: aiohttp.ClientWebSocketResponse) -> None:
    """Until either side closes."""

    async def inwards() -> None:
        # If the world has closed, the other direction says why.
        while (message := await player.receive())["type"] == "websocket.receive":
            with contextlib.suppress(ConnectionError):
                if message.get("text") is not None:
                    await world.send_str(message["text"])
                else:
                    await world.send_bytes(message["bytes"])

    async def outwards() -> None:
        while True:
            message = await world.receive()
            if message.type == aiohttp.WSMsgType.TEXT:
                await player.send_text(message.data)
            elif message.type == aiohttp.WSMsgType.BINARY:
                await player.send_bytes(message.data)
            elif message.type == aiohttp.WSMsgType.CLOSE:
                return await player.close(message.data, message.extra)
            else:
                raise ConnectionError

    tasks = [asyncio.create_task(direction()) for direction in (inwards, outwards)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()


def gateway_routes() -> Starlette:
    async def forward(scope: Scope, receive: Receive, send: Send) -> None:
        await serve.get_replica_context().servable_object.respond(scope, receive, send)

    return Starlette(routes=[Mount("", forward)])


def app(args: Mapping[str, Any]) -> serve.Application:
    """Builds the application: `serve run quark.ray:app model=NAME max_worlds=8`.

    The keys are `quark serve`'s options, with underscores, and `replicas`: by default one for each
    GPU. Players always need a token: `token`, else QUARK_TOKEN, else one that is made and printed.
    """
    known = PROGRAM_OPTIONS + OTHER_OPTIONS
    if unknown := [key for key in args if key not in known]:
        raise InputError(f"unknown option {unknown[0]}: the options are {', '.join(known)}")
    hosts = args.get("allow_host", [])
    hosts = hosts.split(",") if isinstance(hosts, str) else list(hosts)
    token = str(args.get("token") or os.environ.get("QUARK_TOKEN") or "")
    if not token:
        token = _native.make_token()
        print(f"To play, end the application's address with #token={token}", flush=True)
    _native.Site(token, hosts)  # It refuses a weak token now, and not in a replica's log.

    share = share_of_cluster(args.get("device", "auto"))
    max_worlds = int(args.get("max_worlds", 4))
    arguments = [f"--{key}={args[key]}" for key in PROGRAM_OPTIONS if key in args]
    worlds = serve.deployment(
        Worlds,
        num_replicas=int(args.get("replicas", share.copies)),
        max_ongoing_requests=max_worlds,
        ray_actor_options=share.resources,
        health_check_period_s=2,
    ).bind([*arguments, f"--device={share.device}", f"--max-worlds={max_worlds}"])
    return serve.deployment(
        serve.ingress(gateway_routes)(Gateway),
        num_replicas=int(args.get("replicas", share.copies)),
        max_ongoing_requests=MOST_CONNECTIONS,
        ray_actor_options={"num_cpus": 0},
    ).bind(worlds, token, hosts)
