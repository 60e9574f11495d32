"""Puts the doors on their addresses."""

from contextlib import AsyncExitStack
from typing import NamedTuple

from aiohttp import web

from ripstop.errors import BadInput, RipstopError
from ripstop.server.grpc_door import GrpcDoor
from ripstop.server.http import HttpDoor

GRACE_S = 5


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        host, _, port = text.rpartition(":")
        if not host or not port.isdecimal() or int(port) > 65535:
            raise BadInput(f"{text!r} is not an address to listen on; write one like 127.0.0.1:4318 or [::1]:4318")
        return cls(host.strip("[]"), int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


async def open_http(stack: AsyncExitStack, door: HttpDoor, address: Address, flag: str) -> Address:
    runner = web.ServerRunner(web.Server(door.handle, access_log=None, auto_decompress=False), shutdown_timeout=GRACE_S)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    try:
        await web.TCPSite(runner, *address, backlog=4096).start()
    except OSError as error:
        raise RipstopError(f"cannot listen on {address} ({error.strerror}); choose another with {flag}") from None
    return Address(address.host, runner.addresses[0][1])


async def open_grpc(stack: AsyncExitStack, door: GrpcDoor, address: Address, flag: str) -> Address:
    try:
        port = door.server.add_insecure_port(str(address))
    except RuntimeError:
        raise RipstopError(f"cannot listen on {address}; choose another with {flag}") from None
    await door.server.start()
    stack.push_async_callback(door.server.stop, GRACE_S)
    return Address(address.host, port)
