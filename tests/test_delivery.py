"""What a real agent does about a server that refuses a Batch or a token, or has been restored from a backup."""

import json
import os
import re
import ssl
import sys
from http.client import HTTPConnection

import trustme

from ripstop.otlp.write import any_value, request_of, sized, wide
from support.agent import WITHOUT_PRIVILEGES, bodies, gaps
from support.server import PROTOBUF, TOKEN, eventually, run

NOON = 1_700_000_000 * 10**9


def token_for(server, node):
    return server.call("tokens/create", name=node, role="agent")["token"]


def test_what_is_over_the_servers_limit_arrives_in_pieces_or_leaves_a_gap(tmp_path, start_server, start_agent):
    server = start_server("--max-request", "64KiB")
    short = [f"short {number} {'.' * 90}" for number in range(2000)]
    long = ["long " + "é€" * 500_000, json.dumps({"msg": "m" * 100_000, "user": "al"})]
    (tmp_path / "app.txt").write_text("\n".join([*short, *long, "last", ""]))
    flags = "--tail", tmp_path / "app.txt", "--relay", "127.0.0.1:0"
    agent = start_agent(server, *flags, RIPSTOP_TOKEN=token_for(server, "web-1"))
    eventually(lambda: server.rows("last"))
    assert "".join(row["body"] for row in server.rows()) == "".join([*short, *long, "last"])
    assert [row["body"] for row in server.rows("NOT log.partial=true")] == [*short, "last"]
    assert not gaps(server)

    values = "before", list(range(30_000)), "after"
    records = (sized(2, wide(1, NOON + number) + sized(5, any_value(value))) for number, value in enumerate(values))
    connection = HTTPConnection(re.search(r"OTLP from http://(\S+)", agent.log.read_text())[1])
    connection.request("POST", "/v1/logs", request_of({"service.name": "shop"}, b"".join(records)), PROTOBUF)
    assert connection.getresponse().status == 200
    eventually(lambda: server.rows("after"))
    assert [row["body"] for row in server.rows("service=shop")] == ["before", "after"]
    (gap,) = gaps(server)
    assert "--max-request" in gap["reason"] and gap["from"] == gap["to"] == "2023-11-14T22:13:20.000000001Z"


def test_a_replaced_token_and_authority_are_read_again(tmp_path, start_server, start_agent):
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "server.pem")
    authority.configure_trust(context := ssl.create_default_context())
    server = start_server("--tls-cert", pem, "--tls-key", pem, tls=context)
    trustme.CA().cert_pem.write_to_path(ca_file := tmp_path / "ca.pem")
    (token_file := tmp_path / "token").write_text("wrong\n")
    agent = start_agent(server, "--token-file", token_file, "--ca-file", ca_file)
    agent.wait_to_say("CERTIFICATE_VERIFY_FAILED")
    authority.cert_pem.write_to_path(ca_file)
    eventually(lambda: "token" in agent.log.read_text().rpartition("delivery waits")[2])
    token_file.write_text(f"{TOKEN}\n")
    eventually(lambda: server.rows(signal="metrics"))


def test_a_node_that_is_renamed_delivers_its_spool_with_its_new_token(tmp_path, start_server, start_agent):
    server = start_server()
    (log := tmp_path / "app.txt").write_text("old\n")
    agent = start_agent(server, "--tail", log, RIPSTOP_TOKEN=token_for(server, "web-1"))
    bodies(server, 1)
    agent.stop()
    log.write_text("old\nnew\n")
    start_agent(server, "--tail", log, "--node", "web-2", RIPSTOP_TOKEN=token_for(server, "web-2"))
    assert bodies(server, 2) == ["old", "new"] and server.rows()[1]["node"] == "web-2"


def test_after_a_restore_the_gap_starts_at_the_oldest_lost_row_and_open_gaps_are_told_again(
    tmp_path, start_server, start_agent
):
    def write(line):
        with (tmp_path / "app.txt").open("a") as log:
            print(line, file=log)
        eventually(lambda: server.rows(line.split()[1]))

    server = start_server()
    start_agent(server, "--tail", tmp_path / "*.txt", under=WITHOUT_PRIVILEGES)
    write("2020-01-01T00:00:00Z kept")
    write("2021-01-01T00:00:00Z also")
    assert run("backup", tmp_path / "backup", "--data", server.data).returncode == 0
    write("2023-01-01T00:00:00Z lost")
    write("2022-01-01T00:00:00Z older")
    (tmp_path / "secret.txt").touch(0)
    eventually(lambda: gaps(server))
    server.kill()
    server = start_server("--listen", server.address, name="backup")
    (restored,) = eventually(lambda: [gap for gap in gaps(server) if "new generation" in gap["reason"]])
    assert restored["from"] and "2021-01-01T00:00:00" <= restored["from"] <= "2022-01-01T00:00:00.000000000Z"
    assert not gaps(server, to="2020-06-01T00:00:00Z")
    eventually(lambda: any(gap["to"] is None for gap in gaps(server)))


def test_it_reports_every_interval_while_its_sampler_hangs(tmp_path, start_server, start_agent):
    (tmp_path / "sitecustomize.py").write_text("import psutil, time\npsutil.disk_partitions = lambda: time.sleep(600)")
    server = start_server()
    path = os.pathsep.join([str(tmp_path), *sys.path])
    start_agent(server, PYTHONPATH=path)
    reports = set()
    eventually(
        lambda: reports.update(row["received"] for row in server.call("nodes", "GET")["rows"]) or len(reports) > 1
    )
    assert not server.rows(signal="metrics")
