"""Deleted rows leave every answer at once, and every file soon after."""

import io
import json
import logging
import random
import shutil
import tarfile
from pathlib import Path

import msgspec
import pytest

import ripstop
from ripstop.catalog import tombstones
from ripstop.errors import BadInput, NotFound, Unavailable
from ripstop.loki import browsing, queries
from ripstop.loki.parameters import Parameters
from ripstop.otlp.batch import Signal, admit
from ripstop.protocol.shipment import Origin
from ripstop.query.execute.browse_series import find_label_values
from ripstop.query.filter import ranges
from ripstop.store.settings import Settings
from ripstop.store.store import Store
from support import oracle
from support.bucket import FORBIDDEN, archive_all
from support.clock import SECOND
from support.oracle import key_of, time_text
from support.points import FAMILIES, MS, START_MS, random_points, request_of
from support.removal import delete, export_of
from support.series import browse, by_labels, expected_series, scan, selector
from support.server import TOKEN, eventually, run
from support.stores import all_rows, ask, bodies, findings, put, put_expecting
from testkit.cluster import cluster
from testkit.files import files_holding
from testkit.messages import REQUESTS, T0, log_request, wild_request

SECRET = "hunter2-f00dfeed"
TRACE = bytes([7]) * 16
IRREGULAR = b"\xf8\x07\x01"  # an unknown field, which makes the store keep the whole request as a patch


def fill(store):
    """Put the secret in a Segment and in the tail: in bodies, keys, a resource of its own, and a patch."""
    for turn in range(2):
        time = T0 + turn * SECOND
        own = {"node": f"host-{SECRET}", "service": SECRET, "attributes": {f"key.{SECRET}": 5}, "trace_id": TRACE}
        put(store, log_request(f"a {SECRET}", time=time, **own) + log_request("neighbour", time=time + 1))
        put(store, log_request("before", f"password={SECRET}", "after", time=time + 10) + IRREGULAR)
        put(store, log_request("untouched", time=time + 10**6))
        if not turn:
            store.seal()


KEPT = ["neighbour", "before", "after", "untouched"] * 2


def every_answer(store):
    """Ask in every language, and return the answers without their evidence."""

    def loki(call, query="", **more):
        asked = Parameters(query=query, start=str(T0 - SECOND), end=str(T0 + 9 * SECOND), step="10", **more)
        return store.query(lambda snapshot: msgspec.json.encode(call(snapshot, asked)["data"]).partition(b'"stats"')[0])

    line = all_rows(store, filter="neighbour")[0]["id"]
    native = [
        ask(store),
        ask(store, "aggregate"),
        ask(store, "aggregate", by=["service", "level"], step="1h"),
        ask(store, "aggregate", by=["body"]),
        ask(store, "fields"),
        ask(store, "fields", field="node"),
        ask(store, "tail", after=0),
        ask(store, "sql", query="SELECT body, service, count(*) OVER () FROM logs ORDER BY time"),
    ]
    return {
        "native": [answer["rows"] for answer in native],
        "context": [ask(store, "context", id=line)[part] for part in ("rows", "nearby")],
        "trace": ask(store, "traces", id=TRACE.hex())["logs"],
        "logql": loki(queries.query_range, 'sum by (service_name) (count_over_time({service_name=~".+"}[1m]))'),
        "labels": loki(browsing.label_values, name="service_name"),
        "export": [(item.number, item.payload, item.redacted) for item in export_of(store)],
    }


def test_no_answer_has_the_rows_before_or_after_the_purge_or_a_restart(tmp_path, no_upkeep):
    with Store(tmp_path) as store:
        fill(store)
        rows = all_rows(store)
        for _ in range(2):  # so that all is cached
            assert all(SECRET in repr(answer) for name, answer in every_answer(store).items() if name != "context")
        assert delete(store, SECRET) == 4
        assert all_rows(store) == [row for row in rows if SECRET not in row["body"]]
        with pytest.raises(NotFound):
            ask(store, "context", id=rows[0]["id"])
        assert ask(store, "aggregate")["rows"][0]["count"] == len(KEPT)
        hidden = every_answer(store)
        assert SECRET not in repr(hidden) and hidden["trace"] == []
    with Store(tmp_path) as store:
        assert every_answer(store) == hidden
        store.compact()
        assert every_answer(store) == hidden


@pytest.mark.parametrize("lost", [["checkpoint.json"], ["edits"], ["checkpoint.json", "edits"]])
def test_a_deletion_outlives_the_catalog(tmp_path, no_upkeep, lost):
    with Store(tmp_path) as store:
        fill(store)
        assert delete(store, SECRET) == 4
    for name in lost:
        store.disk.remove(tmp_path / name)
    with Store(tmp_path) as store:
        assert bodies(store) == KEPT
        assert [deletion["rows"] for deletion in ask(store)["evidence"]["deletions"]] == [4]
        store.compact()
        assert (bodies(store), files_holding(tmp_path, SECRET)) == (KEPT, [])


def test_rows_that_come_later_stay(store, no_upkeep):
    fill(store)
    counted = ask(store, "delete", filter=SECRET, dry_run=True)
    assert (counted["rows"], len(bodies(store, SECRET))) == (4, 4)
    put(store, log_request(f"{SECRET} while the admin thought"))
    assert delete(store, SECRET, snapshot=counted["evidence"]["snapshot"]) == 4
    put(store, log_request(f"{SECRET} afterwards"))
    store.compact()
    assert bodies(store, SECRET) == [f"{SECRET} while the admin thought", f"{SECRET} afterwards"]


def test_a_purge_leaves_the_secret_in_no_file_nor_in_the_log(tmp_path, no_upkeep, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(ranges, "FREE_BYTES_MIN", 0)
    monkeypatch.setattr("ripstop.store.store.FREE_BYTES_MIN", 0)
    monkeypatch.setattr(ranges, "WASTE_WORTH_A_FILE_S", -1e9)
    with Store(tmp_path) as store:
        fill(store)
        shipped = admit(Signal.logs, log_request(SECRET), 2**20)
        shipped.origin = Origin(node=f"importer-{SECRET}")
        store.append([shipped])
        assert len(bodies(store, f"key.{SECRET}>1")) == 2
        assert delete(store, SECRET) == 5
        holding = {name.partition("/")[0] for name in files_holding(tmp_path, SECRET)}
        assert holding >= {"journal", "segments", "edits", "sidecars"}
        assert "segments/0000000000000001/batches.parquet" in files_holding(tmp_path, SECRET)
        assert ask(store, "status")["deletions"]["unpurged"] == 1
        store.compact()
        assert files_holding(tmp_path, SECRET) == [] and SECRET not in caplog.text + repr(ask(store, "nodes"))
        assert (bodies(store), findings(store)) == (KEPT, {})
        assert ask(store, "status")["deletions"]["unpurged"] == 0


def test_a_server_purges_unasked_once_no_reader_has_the_old_files(tmp_path, machine):
    with Store(tmp_path) as store:
        fill(store)
        delete(store, SECRET)
        with store.snapshot():
            machine.wait(60 * SECOND)
            eventually(lambda: not any(one.batches for one in store.catalog.version.tombstones.by_id.values()))
            store.upkeep.do_duties()
            assert ask(store, "status")["deletions"]["unpurged"] == 1
        eventually(lambda: not ask(store, "status")["deletions"]["unpurged"])
        assert (files_holding(tmp_path, SECRET), bodies(store)) == ([], KEPT)


def test_only_tables_with_such_rows_are_read_or_written_again(store, no_upkeep, monkeypatch):
    for body in ("clean", SECRET, "clean"):
        put(store, log_request(body, "other"))
        store.seal()
    delete(store, SECRET)
    answer = ask(store, "aggregate", by=["level"], explain=True)
    assert [line["file"] for line in answer["explain"] if line["fate"] == "read"] == [
        "segments/0000000000000002/logs.parquet"
    ]
    assert SECRET not in repr(answer)
    store.compactor.finish(store.compactor.planners[:1])
    assert [segment.id for segment in store.catalog.segments] == [1, 4, 3]


def test_evidence_tells_of_deletions_that_touch_the_window(store, monkeypatch):
    monkeypatch.setattr(tombstones, "EVIDENCE_ITEMS_MAX", 3)
    put(store, log_request(*"abcdef", gap=SECOND))
    after = ask(store)["evidence"]["snapshot"]

    def told(name="query", **request):
        deletions = ask(store, name, **request)["evidence"]["deletions"]
        assert all(one.keys() == {"at", "from", "to", "rows"} for one in deletions)
        return [(one["from"], one["to"], one["rows"]) for one in deletions]

    assert (delete(store, "absent"), told()) == (0, [])
    delete(store, "a")
    delete(store, "", start=T0 + SECOND, end=T0 + 3 * SECOND)
    first = time_text(T0), time_text(T0 + 1), 1
    second = time_text(T0 + SECOND), time_text(T0 + 3 * SECOND), 2
    store.compact()
    assert (told(), told(start=T0 + 1), told("aggregate", end=T0 + SECOND)) == ([second, first], [second], [first])
    assert told(start=T0 + 3 * SECOND) == told(signal="spans") == told("tail", after=after) == []
    for letter in "de":
        delete(store, letter)
    assert told()[-1] == (time_text(T0), time_text(T0 + 3 * SECOND), 3)


@pytest.mark.parametrize("signal", REQUESTS)
def test_any_request_loses_just_its_deleted_rows_twice_over(store, no_upkeep, small_parts, signal):
    rng = random.Random(signal)
    rows = []
    for _ in range(12):
        rows += put_expecting(store, wild_request(signal, rng).SerializeToString(), signal)
    rows.sort(key=key_of)
    for _ in range(2):
        start, end = sorted(rng.sample(sorted({key_of(row)[0] for row in rows}), 2))
        kept = [row for row in rows if not start <= key_of(row)[0] < end]
        assert delete(store, "", signal=signal, start=time_text(start), end=time_text(end)) == len(rows) - len(kept)
        store.compact()
        assert oracle.exactly(all_rows(store, signal=signal)) == oracle.exactly(kept)
        rows = kept
    assert sum(len(oracle.rows_of(signal, item.payload, 1, 1)) for item in export_of(store)) == len(rows)
    assert findings(store) == {}


def test_promql_sees_neither_deleted_points_nor_their_labels(store, no_upkeep, small_parts):
    rng = random.Random(1)
    points = []
    for turn in range(6):
        points += (sent := random_points(rng, 60))
        put(store, request_of(sent), "metrics")
        if turn in (1, 3):
            store.seal()
    wanted = [selector(), selector("__name__=up"), selector("__name__=target_info"), selector("job=api", 3000, 7000)]

    def check():
        for one in wanted * 2:  # the second is from the cache
            expected = expected_series(points, FAMILIES, one)
            assert by_labels(scan(store, one)) == expected
            names = {text for labels in expected for name, text in labels if name == "__name__"}
            assert browse(store, find_label_values, "__name__", [one]) == sorted(names)
        rates = ask(store, "aggregate", signal="metrics", by=["name"], measure="rate", start=(START_MS + 6000) * MS)
        return {row["group"]["name"]: row["value"] for row in rates["rows"]}

    check()
    assert delete(store, "name=up", signal="metrics") == sum(point.name == "up" for point in points) > 0
    assert delete(store, "", signal="metrics", start=(START_MS + 4000) * MS, end=(START_MS + 6000) * MS)
    points = [point for point in points if point.name != "up" and not 4000 <= point.ms < 6000]
    rates = check()
    store.compact()
    assert check() == pytest.approx(rates)


def test_segments_of_the_first_format_are_purged(tmp_path, no_upkeep):
    with Store(shutil.copytree(Path(__file__).with_name("stored") / "format-1-series", tmp_path / "data")) as store:
        rows = all_rows(store, signal="metrics")
        name = rows[0]["name"]
        assert delete(store, f"name={name}", signal="metrics")
        store.compact()
        assert all_rows(store, signal="metrics") == [row for row in rows if row["name"] != name]
        assert findings(store) == {}


def spoil(path, text):
    content = path.read_bytes()
    place = content.index(text) if text else 10
    path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])


def test_damaged_frames_that_may_hold_the_rows_go_too(tmp_path, no_upkeep):
    with Store(tmp_path) as store:
        for body in ("sound", f"spoilt {SECRET}", "sound too"):
            put(store, log_request(body))
    spoil(next((tmp_path / "journal").iterdir()), b"spoilt")
    with Store(tmp_path) as store:
        answer = ask(store, "delete", filter=SECRET)
        assert answer["rows"] == 0 and "could not be read" in answer["warnings"][0]
        store.seal()
        assert "damaged/0000000000000001.journal" in files_holding(tmp_path, SECRET)
        assert "damaged/" in ask(store, "delete", filter=SECRET, dry_run=True)["warnings"][0]
        store.compact()
        assert files_holding(tmp_path, SECRET) == []
        assert [row["body"] for row in ask(store)["rows"]] == ["sound too", "sound"]
        assert list(findings(store).values()) == ["damaged"]


def test_a_damaged_segment_is_purged_once_its_loss_is_accepted(tmp_path, no_upkeep, small_parts):
    with Store(tmp_path) as store:
        put(store, log_request(*(f"line {n} {SECRET if n % 3 == 0 else ''}" for n in range(90))))
        store.seal()
    spoil(tmp_path / "segments" / "0000000000000001" / "logs.parquet", None)
    with Store(tmp_path) as store:
        readable = ask(store, filter=f"NOT {SECRET}")["rows"]
        delete(store, SECRET)
        with pytest.raises(Unavailable, match="ripstop verify"):
            store.compact()
        assert ask(store)["rows"] == readable and 0 < len(readable) < 60
        findings(store, accept_loss=True)
        store.compact()
        answer = ask(store)
        assert (answer["rows"], answer["evidence"]["complete"], answer["evidence"]["gap_count"]) == (readable, True, 1)
        assert files_holding(tmp_path, SECRET) == []


def test_a_lost_manifest_holds_up_no_purge_once_it_is_accepted(tmp_path, no_upkeep):
    with Store(tmp_path) as store:
        fill(store)
        delete(store, SECRET)
    spoil(tmp_path / "segments" / "0000000000000001" / "manifest.json", b"summary")
    with Store(tmp_path) as store:
        findings(store, accept_loss=True)
        store.compact()
        assert not store.purger.unpurged()
        tables = files_holding(tmp_path, f"password={SECRET}")
        assert tables == ["segments/0000000000000001/logs.parquet"]
        assert "lost its manifest" in ask(store, "delete", filter=SECRET)["warnings"][0]


def test_a_command_with_no_server_reaches_the_archive(tmp_path, eager_archiver, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with Store(tmp_path / "data", Settings(archive=str(tmp_path / "archive"), local_bytes=0)) as store:
        fill(store)
        archive_all(store)
    with ripstop.open(tmp_path / "data") as command:
        assert command.delete(SECRET) == 4
        with ripstop.open(f"file://{tmp_path}/archive") as reader:
            assert [row["body"] for row in reader.logs(order="oldest")] == KEPT
        command.call("compact")
    assert files_holding(tmp_path / "data", SECRET) == files_holding(tmp_path / "archive", SECRET) == []


def test_readers_of_the_archive_lose_the_rows_at_once_and_its_files_later(
    tmp_path, no_upkeep, eager_archiver, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    archive = tmp_path / "stores" / "archive"
    settings = Settings(archive=str(archive), local_bytes=0)
    with (
        Store(tmp_path / "stores" / "first", settings) as first,
        Store(tmp_path / "stores" / "second", settings) as store,
    ):
        put(first, log_request("another server's hunter"))
        archive_all(first)
        fill(store)
        archive_all(store)
        assert len(bodies(store, "hunter")) == 4
        assert ask(store, "delete", filter=f"hunter OR {SECRET}")["warnings"] == []
        holding = files_holding(tmp_path / "stores", SECRET)
        assert any("archive-cache" in name for name in holding) and any("record.json" in name for name in holding)
        with cluster(tmp_path, 1) as (address, _):
            for reader in (ripstop.open(f"file://{archive}"), ripstop.open(f"file://{archive}", address)):
                with reader:
                    found = reader.logs("hunter")
                    assert [row["body"] for row in found.rows] == ["another server's hunter"]
                    assert [one.rows for one in found.evidence.deletions] == [4]
                    assert reader.aggregate().rows[0]["count"] == len(KEPT) + 1
        store.compact()
        assert (files_holding(tmp_path / "stores", SECRET), bodies(store)) == ([], KEPT)


def test_a_deletion_says_so_if_the_archive_is_behind(tmp_path, s3, monkeypatch):
    monkeypatch.setattr("ripstop.store.store.ARCHIVE_PATIENCE_S", 0.3)
    with Store(tmp_path / "data", Settings(archive=s3.url)) as store:
        fill(store)
        archive_all(store)
        s3.meddle = lambda request: FORBIDDEN if request.method == "PUT" else None
        assert "archive is behind" in ask(store, "delete", filter=SECRET)["warnings"][0]
        assert bodies(store) == KEPT


@pytest.mark.parametrize(
    "request_", [{"filter": ""}, {"filter": " "}, {"filter": "a ("}, {"filter": "~("}, {"filter": "level>loud"}, {}]
)
def test_a_bad_request_deletes_nothing(store, request_):
    put(store, log_request("a"))
    with pytest.raises(BadInput):
        ask(store, "delete", **request_)
    assert bodies(store) == ["a"] and not store.catalog.version.tombstones.by_id


def test_the_command_asks_only_admins_may_and_a_kill_undoes_nothing(start_server):
    server = start_server()
    server.send(log_request("kept", f"password={SECRET}", "also kept", "gone by Python"))
    server.send(log_request("whole"))
    reader = server.call("tokens/create", name="reader", role="read")["token"]
    assert (
        server.request("POST", "/api/delete", '{"filter": "kept"}', {"Authorization": f"Bearer {reader}"}).status == 403
    )
    assert "/api/delete" in json.loads(server.get("/api/openapi.json").content)["paths"]

    def command(*arguments, input=None):
        return run(*arguments, "--server", server.url, input=input, RIPSTOP_TOKEN=TOKEN)

    refused = command("delete", SECRET, input=b"n\n")
    assert refused.returncode == 1 and b"1 row of logs" in refused.stdout and len(server.rows()) == 5
    assert b"Deleted 1 row" in command("delete", SECRET, input=b"y\n").stdout
    with ripstop.connect(server.url, TOKEN) as client:
        assert client.delete("PYTHON", ignore_case=True) == 1
    server.kill()
    log = server.log.read_text()
    server = start_server()
    assert [row["body"] for row in server.rows()] == ["kept", "whole", "also kept"]
    assert b"1 of them redacted" in command("verify").stdout
    with tarfile.open(fileobj=io.BytesIO(exported := command("export").stdout)) as tar:
        index = json.load(tar.extractfile("0000000000000001.index.json"))
    assert [entry.get("redacted") for entry in index.values()] == [True, None]
    server.call("compact")
    assert files_holding(server.data, SECRET) == []
    assert SECRET.encode() not in exported and SECRET not in log + server.log.read_text()
