"""A reader that stalls or trickles is cut off, and until then costs others neither their memory nor their turn."""

import asyncio
import json
import random
import time
from contextlib import suppress
from urllib.parse import quote

import aiohttp
import pytest

from support.server import eventually, has_answered, response_on
from testkit.messages import log_request

BOUND_MIB = 256 + 160
EVERYTHING = json.dumps({"limit": 10_000}).encode()
TAIL = "/loki/api/v1/tail?limit=5000&start=1&query=" + quote('{service_name="api"}')
WEBSOCKET = {
    "upgrade": "websocket",
    "connection": "upgrade",
    "sec_websocket_version": 13,
    "sec_websocket_key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}


def send_lines(server, mib):
    """Send lines of 8 KiB that compress to no less than half."""
    lines = [random.randbytes(4096).hex() for _ in range(128 * mib)]
    assert server.send(log_request(*lines, time=time.time_ns())).status == 200


def trickle(connection):
    with suppress(OSError):
        connection.recv(100)


def test_tails_that_never_read_keep_no_query_waiting(start_server):
    server = start_server()
    send_lines(server, 14)
    tails = [server.begin("GET", TAIL, **WEBSOCKET) for _ in range(60)]
    eventually(lambda: sum(map(has_answered, tails)) >= 6)  # more than there is room for, so some have been cut off
    assert len(server.rows(limit=1)) == 1
    assert sum(map(has_answered, tails)) < 30, "the query waited for the tails"
    send_lines(server, 14)
    assert server.held_mib("answers") <= 64 + 16  # their share, and one that waits for room in it
    assert server.peak_mib() < BOUND_MIB


def test_a_tail_that_reads_gets_messages_of_every_size_and_its_pings_answered(server):
    async def follow():
        async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {server.token}"}) as client:
            socket = await client.ws_connect(server.url + TAIL, autoping=False)
            for line in ("a", "b" * 1000, "c" * 300_000):
                assert server.send(log_request(line, time=time.time_ns())).status == 200
                (stream,) = (await socket.receive_json(timeout=30))["streams"]
                assert [text for _, text in stream["values"]] == [line]
            await socket.ping(b"there?")
            pong = await socket.receive(30)
            assert (pong.type, pong.data) == (aiohttp.WSMsgType.PONG, b"there?")

    asyncio.run(follow())


def test_a_large_answer_takes_the_place_of_those_that_nobody_reads(start_server):
    server = start_server()
    send_lines(server, 14)
    unread = []
    for _ in range(6):
        unread.append(server.begin("POST", "/api/query", EVERYTHING))
        assert unread[-1].recv(12).endswith(b"200")
    assert len(server.rows()) == 128 * 14
    assert server.held_mib("answers") <= 64


def test_an_idle_connection_does_not_keep_its_last_answer(start_server):
    server = start_server()
    send_lines(server, 14)
    idle = []
    for _ in range(30):
        idle.append(server.begin("POST", "/api/query", EVERYTHING, receive_bytes=2**20))
        assert response_on(idle[-1]).status == 200
    assert server.peak_mib() < BOUND_MIB


def test_refused_requests_are_freed_at_once(start_server):
    server = start_server()
    (server.data / "journal").rmdir()
    payload = log_request(*["x" * 2**20] * 12)
    assert {server.send(payload).status for _ in range(40)} == {503}
    assert server.peak_mib() < BOUND_MIB


@pytest.mark.parametrize(("stream", "read"), [("export", trickle), ("backup", id)], ids=["trickles", "stalls"])
def test_a_slow_copy_lets_go_of_its_memory_and_its_segments(start_server, stream, read):
    server = start_server("--retention-bytes", "8MiB", limits={"READER_LAG_S": 1})
    send_lines(server, 12)
    server.call("seal")
    (first,) = (server.data / "segments").iterdir()
    reader = server.begin("POST", f"/api/{stream}")
    assert reader.recv(12).endswith(b"200")
    send_lines(server, 12)
    server.call("seal")

    def is_removed():
        read(reader)
        return not first.exists()

    eventually(is_removed, 15)
    eventually(lambda: server.held_mib("export") + server.held_mib("answers") == 0)


def test_an_answer_or_a_tail_that_trickles_is_cut_off_and_one_that_keeps_up_is_not(start_server):
    server = start_server(limits={"READER_LAG_S": 1})
    send_lines(server, 4)
    slow = [server.begin("POST", "/api/query", EVERYTHING), server.begin("GET", TAIL, **WEBSOCKET)]
    eventually(lambda: all(map(has_answered, slow)))
    steady = server.begin("POST", "/api/query", EVERYTHING, connection="close", receive_bytes=2**16)
    received = b""
    while part := steady.recv(2**16):  # for longer than a reader may lag
        received += part
        time.sleep(len(part) / 2**21)
        for connection in slow:
            trickle(connection)
    _, _, body = received.partition(b"\r\n\r\n")
    assert len(json.loads(body)["rows"]) == 128 * 4
    eventually(lambda: server.log.read_text().count("closed a connection whose reader") == 2, 15)
    eventually(lambda: server.held_mib("answers") == 0)
