"""Rows that a client takes as columns are those that it would have taken as JSON."""

import json
import random
import re

import msgspec
import pytest

import ripstop
from ripstop import kernels
from ripstop.errors import BadInput
from ripstop.limits import PAGE_BYTES_MAX
from ripstop.query.encode.arrow import FREE_FORM, table_of_objects
from ripstop.query.encode.json_rows import json_array
from ripstop.query.encode.wire import decode_columns
from ripstop.store.operations import perform
from ripstop.store.store import Store
from support import fleet
from support.server import run
from support.stores import all_rows, put
from testkit.messages import REQUESTS, T0, log_request, wild_request

CONTROLS = re.compile("[\0-\x08\x0a-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def comparable(table):
    """Two writers of JSON may spell a number differently, and NaN is not equal to itself."""
    columns = {}
    for name in table.column_names:
        column = table[name].cast("int64") if "timestamp" in str(table[name].type) else table[name]
        values = column.to_pylist()
        columns[name] = [value and json.loads(value) for value in values] if name in FREE_FORM else values
    return table.schema, repr(columns)


@pytest.mark.parametrize("signal", REQUESTS)
@pytest.mark.parametrize("wild", [False, True])
def test_rows_and_tables_are_those_of_the_json(tmp_path, small_parts, monkeypatch, signal, wild):
    monkeypatch.setattr("ripstop.client.client.COLUMNS_PAGE_ROWS_MAX", 70)
    rng = random.Random(signal)
    clock = fleet.clocks(rng)["overlapping"]
    with Store(tmp_path) as store:
        for turn in range(16):
            payload = wild_request(signal, rng).SerializeToString() if wild else fleet.request(signal, rng, clock)
            put(store, payload, signal)
            if turn in (5, 11):
                store.seal()
        expected = all_rows(store, signal=signal)
    with ripstop.open(tmp_path) as client:
        for limit in (None, 1, 5):
            result = client.query(signal, limit=limit, order="oldest")
            assert result.rows == expected[:limit] and len(result) == len(expected[:limit]) > 0
            assert comparable(result.to_arrow()) == comparable(table_of_objects(expected[:limit]))
        assert client.query(signal, "absent=1").to_arrow().shape == (0, 0)


def test_all_prints_what_a_limit_does(tmp_path):
    bodies = ["plain", "tab\t\x1b[31m\r\n\x7f\x85\u202e\u2069 é", None, 5, 1.5, b"\xff", {"a": ["\u202e"]}, True, ""]
    with Store(tmp_path) as store:
        put(store, log_request(*bodies, node="\x9b"))
        store.seal()
        put(store, log_request(*bodies, time=T0 + 1))
    for flags in ([], ["--json"]):
        limited, everything = (run("logs", *flags, *more, "--data", tmp_path).stdout for more in ([], ["--all"]))
        assert everything == limited and everything.count(b"\n") == 2 * len(bodies)


def test_the_kernel_escapes_every_control_and_nothing_else():
    characters = [chr(code) for code in (*range(0x2100), 0xFFFD, 0x1F600)]
    for padding in range(0, 260, 37):
        text = "." * padding + "".join(characters)
        expected = CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)
        assert bytes(kernels.harmless(text.encode(), False)).decode() == expected
        escaped = bytes(kernels.harmless(msgspec.json.encode(text), True)).decode()
        assert json.loads(escaped) == text and not CONTROLS.search(escaped)


def test_a_page_fits_its_limit_though_its_text_grows_as_json(store):
    for request in range(4):
        put(store, log_request(*["\x01" * 100_000] * 10, time=T0 + request))
    answer = perform(store, "query", b"{}")
    assert PAGE_BYTES_MAX * 0.9 < len(answer) < PAGE_BYTES_MAX
    assert len(all_rows(store)) == 40


def test_only_the_named_columns_are_sent_and_an_unknown_one_is_refused(store):
    put(store, log_request("secret body", node="web-7"))
    content = perform(store, "columns", b'{"columns": ["node"]}')
    assert decode_columns(content).rows.column("node").to_pylist() == ["web-7"] and b"secret" not in content
    with pytest.raises(BadInput, match="the columns of logs are"):
        perform(store, "columns", b'{"columns": ["shape"]}')


def test_cells_that_point_outside_their_texts_are_read_as_empty(store):
    put(store, log_request("one", "two"))
    sent = msgspec.msgpack.decode(perform(store, "columns", b"{}"))
    ((stored, masks, cells, texts, positions),) = sent["fragments"]
    sent["fragments"] = [[stored, b"\xff" * len(masks), b"\x7f" * len(cells), texts, positions]]
    rows = decode_columns(msgspec.msgpack.encode(sent)).rows
    assert rows.column("body").to_pylist() == ["", ""] and b"one" not in json_array(rows)
    sent["fragments"] = [[stored, masks, cells[:-8], texts, positions]]
    with pytest.raises(ValueError, match="differ in length"):
        decode_columns(msgspec.msgpack.encode(sent))
