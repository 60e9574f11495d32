"""The kernels against the reference protobuf parser, before and after sealing."""

import base64
import json
import random

import pytest
from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message import DecodeError

from ripstop import kernels
from ripstop.errors import BadInput, TooLarge
from ripstop.limits import MiB
from ripstop.otlp.batch import Signal, admit
from support.oracle import exactly, key_of
from support.stores import all_rows, bodies, put, put_expecting
from testkit.freaks import freakish, sized
from testkit.messages import REQUESTS, is_stable, log_request, wild_request

TYPES = {value: name.removeprefix("TYPE_").lower() for name, value in vars(Field).items() if name.startswith("TYPE_")}
OUR_NAMES = {"time": "fixed64", "end": "fixed64", "id": "bytes"}


def as_record(record):
    return sized(1, sized(2, sized(2, record)))


def check_both_forms(store, signal, expected):
    expected.sort(key=key_of)
    for _ in ("in the tail", "sealed"):
        for row, wanted in zip(all_rows(store, signal=signal), expected, strict=True):
            assert exactly(row) == exactly(wanted)
        store.seal()


@pytest.mark.parametrize("signal", REQUESTS)
def test_the_schema_is_the_published_one(signal):
    def check(name, descriptor, seen):
        ours = {int(number): rest for number, *rest in kernels.FIELDS[name]}
        assert set(ours) == {field.number for field in descriptor.fields if is_stable(field)}, name
        for number, (field_name, mark, type, _) in ours.items():
            field = descriptor.fields_by_number[number]
            oneof = field.containing_oneof and len(field.containing_oneof.fields) > 1
            assert (field_name, mark) == (field.name, "*" if field.is_repeated else "|" if oneof else "")
            if not field.message_type:
                assert OUR_NAMES.get(type, type) == TYPES[field.type].replace(
                    "enum", "enum" if type == "enum" else "int32"
                )
            elif type not in seen:
                check(type, field.message_type, seen | {type})

    check(signal, REQUESTS[signal].DESCRIPTOR, set())


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("signal", REQUESTS)
def test_rows_say_all_that_the_reference_parser_reads(store, small_parts, signal, seed):
    rng, expected = random.Random(seed), []
    for _ in range(25):
        payload = wild_request(signal, rng).SerializeToString()
        if seed % 2:
            payload = freakish(payload, REQUESTS[signal].DESCRIPTOR, rng)
        expected += put_expecting(store, payload, signal)
    assert len(expected) > 10
    check_both_forms(store, signal, expected)


@pytest.mark.parametrize("signal", REQUESTS)
def test_mangled_bytes_are_refused_exactly_when_the_reference_refuses_them(signal):
    rng, refused = random.Random(1), 0
    for _ in range(150):
        whole = wild_request(signal, rng).SerializeToString() + sized(9, b"")
        for _ in range(10):
            payload = bytearray(whole[: rng.choice([len(whole), len(whole), rng.randint(1, len(whole))])])
            payload[rng.randrange(len(payload))] = rng.randrange(256)
            try:
                REQUESTS[signal].FromString(bytes(payload))
            except DecodeError:
                try:
                    assert admit(Signal[signal], bytes(payload), MiB).repaired_texts, payload.hex()
                except BadInput:
                    refused += 1
            else:
                assert admit(Signal[signal], bytes(payload), MiB).exact() == payload
    assert refused > 300


@pytest.mark.parametrize(
    ("record", "field", "value"),
    [
        ("1009 1011", "severity_number", 17),
        ("2a030a0161 2a021807", "body", 7),
        ("1089808000", "severity_number", 9),
        ("a306 1005 a406 1a0161", "severity_text", "a"),
        ("3207 12021801 0a016b", "attributes", {"k": 1}),
        ("3207 0a016b 12021801 3207 0a016b 12021802", "attributes", {"k": 2}),
        ("2a06 0a04 636166e9", "body", "caf\ufffd"),
        ("2a0a 18 818080808080808040", "body", 4611686018427387905),
    ],
)
def test_unusual_encodings_of_a_record(store, record, field, value):
    put(store, as_record(bytes.fromhex(record)))
    assert all_rows(store)[0][field] == value
    store.seal()
    assert all_rows(store)[0][field] == value


@pytest.mark.parametrize("record", ["1a0561", "0000", "0e"])
def test_malformed_records_are_refused_by_place(record):
    with pytest.raises(BadInput, match="at byte 6"):
        admit(Signal.logs, as_record(bytes.fromhex(record)), MiB)


def test_limits_name_what_passed_them(store):
    nested = "deep"
    for _ in range(32):
        nested = [nested]
    put(store, log_request(nested))
    assert bodies(store, "deep") == [nested]
    with pytest.raises(BadInput, match="nested more than 32"):
        put(store, log_request([nested]))
    with pytest.raises(TooLarge, match="record 2 at byte"):
        put(store, log_request("small", "x" * 4 * MiB))
    with pytest.raises(TooLarge, match="more than 1000000 records"):
        put(store, sized(1, sized(2, sized(2, b"") * 1_000_001)))


def with_hex_ids(value):
    if isinstance(value, dict):
        return {
            key: base64.b64decode(item).hex()
            if key.lower().endswith(("traceid", "spanid", "_id"))
            else with_hex_ids(item)
            for key, item in value.items()
        }
    return [with_hex_ids(item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("signal", REQUESTS)
def test_json_becomes_the_same_message(signal):
    rng = random.Random(2)
    for turn in range(120):
        request = wild_request(signal, rng)
        tree = json_format.MessageToDict(request, preserving_proto_field_name=turn % 2, use_integers_for_enums=turn % 3)
        future = {"future": [{"a": "}"}]} if tree else {}  # with no known key beside it, it would be refused
        text = json.dumps(future | with_hex_ids(tree), ensure_ascii=turn % 5, indent=turn % 2 or None)
        found = REQUESTS[signal].FromString(kernels.protobuf_of_json(Signal[signal], text.encode(), 32 * MiB))
        assert exactly(json_format.MessageToDict(found)) == exactly(json_format.MessageToDict(request))


@pytest.mark.parametrize(
    "record",
    ['{"traceId": "xyz"}', '{"timeUnixNano": "soon"}', '{"body": "bare"}', '{"flags": 1', '{"flags": 1}}', "{,}"],
)
def test_json_that_is_not_otlp_is_refused_by_place(record):
    text = f'{{"resourceLogs": [{{"scopeLogs": [{{"logRecords": [{record}]}}]}}]}}'
    with pytest.raises(BadInput, match=r"expected .* at byte \d+"):
        kernels.protobuf_of_json(Signal.logs, text.encode(), MiB)


@pytest.mark.parametrize("pair", [b"", sized(1, b"k") + sized(2, sized(1, b"v"))])
def test_an_attribute_that_repeats_the_last_records_is_still_a_key_given_twice(pair):
    once, twice = sized(2, sized(6, pair)), sized(2, sized(6, pair) + sized(6, pair or sized(2, b"")))
    assert not kernels.Validator(Signal.logs, sized(1, sized(2, once * 3))).irregular
    assert kernels.Validator(Signal.logs, sized(1, sized(2, once + twice))).irregular


def test_each_of_many_equal_broken_attributes_is_counted():
    record = sized(2, sized(6, sized(1, b"k") + sized(2, sized(1, b"caf\xe9"))))
    assert admit(Signal.logs, sized(1, sized(2, record * 3)), MiB).repaired_texts == 3
