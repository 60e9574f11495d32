"""Scraping, by a real agent or server, of targets on loopback."""

import json
import signal
import ssl
import time

import pytest
import trustme

from ripstop.agent.scrape.coverage import Coverage
from ripstop.agent.scrape.discovery import Discovery
from ripstop.agent.scrape.jobs import ScrapeJob
from ripstop.agent.spool import Spool
from ripstop.errors import BadInput
from support.agent import gaps
from support.server import eventually, run
from support.targets import Target

STALE = "stale"


@pytest.fixture
def start_target():
    targets = []

    def start(*arguments, **options):
        targets.append(Target(*arguments, **options))
        return targets[-1]

    yield start
    for target in targets:
        target.close()


def values(server, name, job):
    rows = server.rows(f'name={name} service="{job}"', signal="metrics")
    return [STALE if row.get("flags") else row["value"] for row in rows]


def wait_for_latest(server, name, job, value):
    eventually(lambda: values(server, name, job)[-1:] == [value])


def write_config(path, **jobs):
    tables = [{"job": name, "interval": "500ms"} | keys for name, keys in jobs.items()]
    lines = [
        line for table in tables for line in ("[[scrape]]", *(f"{key} = {json.dumps(table[key])}" for key in table))
    ]
    path.write_text("\n".join(lines))
    return path


def test_a_server_scrapes_and_no_failing_target_costs_another(tmp_path, start_server, start_target):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca_file := str(tmp_path / "ca.pem"))
    authority.issue_cert("agent").private_key_and_cert_chain_pem.write_to_path(cert_file := str(tmp_path / "own.pem"))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=ca_file)
    tls.verify_mode = ssl.CERT_REQUIRED
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    token_file = tmp_path / "token"
    token_file.write_text("expired\n")
    plain = start_target("stays 1\ngoes 2\n")
    secure = {"targets": [start_target("m 3\n", tls, "fresh").address], "scheme": "https", "cert_file": cert_file}
    listed = tmp_path / "targets.json"
    listed.write_text(json.dumps([{"targets": [plain.address], "labels": {"zone": "east", "__param_module": "a b"}}]))
    config = write_config(
        tmp_path / "serve.toml",
        hangs={"targets": [start_target(None).address]},
        large={"targets": [start_target("# padding\n" * 100_000).address], "max_size": "64KiB"},
        page={"targets": [start_target("<html>").address]},
        secure=secure | {"ca_file": ca_file, "token_file": str(token_file)},
        untrusted=secure,
        listed={"files": [str(tmp_path / "*.json")]},
    )
    server = start_server("--config", config)
    wait_for_latest(server, "goes", "listed", 2)
    [row, *_] = server.rows("name=stays", signal="metrics")
    assert (row["resource"]["service.instance.id"], row["attributes"]) == (plain.address, {"zone": "east"})
    assert plain.paths == {"/metrics?module=a+b"}
    assert 2 in values(server, "scrape_series_added", "listed")
    wait_for_latest(server, "scrape_samples_scraped", "listed", 2)
    for job in ("hangs", "large", "page", "secure", "untrusted"):
        wait_for_latest(server, "up", job, 0)
    for reason in ("did not answer within", "more than 64 KiB", "in line 1", "answered 401", "certificate verify"):
        eventually(lambda reason=reason: reason in server.log.read_text())

    token_file.write_text("fresh\n")
    plain.text = "stays 1\n"
    wait_for_latest(server, "m", "secure", 3)
    wait_for_latest(server, "goes", "listed", STALE)
    plain.text = "stays"
    wait_for_latest(server, "stays", "listed", STALE)
    plain.text = "stays 4\n"
    listed.write_text("[{")
    eventually(lambda: any("targets.json" in gap["reason"] for gap in gaps(server, signal="metrics")))
    wait_for_latest(server, "stays", "listed", 4)
    listed.write_text("[]")
    wait_for_latest(server, "stays", "listed", STALE)
    wait_for_latest(server, "up", "listed", STALE)
    assert all(gap["to"] for gap in gaps(server, signal="metrics"))
    assert not server.rows("name=system.uptime", signal="metrics")
    assert server.stop() == 0


def test_an_agent_names_its_own_host_and_reports_the_scrapes_that_it_missed(start_server, start_agent, start_target):
    def reasons():
        return " ".join(gap["reason"] for gap in gaps(server, signal="metrics"))

    server = start_server()
    target = start_target("m 1\n")
    flags = "--no-host-metrics", "--scrape", f"http://{target.address}/metrics"
    agent = start_agent(server, *flags)
    wait_for_latest(server, "up", "scrape", 1)
    [row, *_] = server.rows("name=m", signal="metrics")
    assert (row["node"], row["resource"]["service.instance.id"]) == ("web-1", f"web-1:{target.server_port}")
    agent.process.send_signal(signal.SIGSTOP)
    time.sleep(2.1)  # two turns
    agent.process.send_signal(signal.SIGCONT)
    eventually(lambda: "held up" in reasons())
    agent.stop()
    time.sleep(1)
    start_agent(server, *flags)
    eventually(lambda: "not running, so scrapes" in reasons())
    assert STALE not in values(server, "up", "scrape")


def test_an_outage_is_one_gap_however_many_targets_missed_it(tmp_path):
    spool = Spool(tmp_path, "web-1", 2**20)
    job = ScrapeJob(targets=("a:1", "b:1", "c:1"))
    targets = [job.target(address, {}) for address in job.targets]
    coverage = Coverage(spool, 0)
    for seconds_ago in (100, 90, 80, 20, 10):
        for target in targets:
            assert coverage.store(target, target.turn_after(int(time.time() // 10 * 10 - seconds_ago) * 1000), b"")
    [gap] = [gap for batch in next(spool.follow(1)) for gap in batch.origin.gaps]
    assert 70 <= (gap.end - gap.start) / 1e9 <= 100
    spool.close()


@pytest.mark.parametrize(
    ("address", "labels", "url", "instance", "job"),
    [
        ("web-1:9100", {}, "http://web-1:9100/metrics", "web-1:9100", "scrape"),
        ("https://ann:secret@web-1/a?b=c", {}, "https://ann:secret@web-1/a?b=c", "web-1:443", "scrape/a"),
        ("[fd00::1]:1", {"job": "j"}, "http://[fd00::1]:1/metrics", "[fd00::1]:1", "j"),
        ("localhost:1", {"__scheme__": "https", "__metrics_path__": "/m"}, "https://localhost:1/m", "me:1", "scrape/m"),
        ("localhost:1", {"instance": "given"}, "http://localhost:1/metrics", "given", "scrape"),
    ],
)
def test_an_address_gives_a_url_and_labels(address, labels, url, instance, job):
    target = ScrapeJob(targets=(address,)).target(address, labels, "me")
    assert (target.url, dict(target.labels)) == (url, {"instance": instance, "job": job})


@pytest.mark.parametrize(
    "keys",
    [{"targets": (one,)} for one in ("", "ftp://a", "a:port", "a b:1", "a:1,b:1")]
    + [{}, {"files": ("a",), "interval": "0s"}, {"files": ("a",), "max_size": "1GiB"}],
)
def test_a_job_that_cannot_work_is_refused(keys):
    with pytest.raises(BadInput):
        ScrapeJob(**keys)


def test_a_mistake_in_a_table_is_told_before_the_server_starts(tmp_path):
    config = write_config(tmp_path / "serve.toml", node={"url": "127.0.0.1:1"})
    done = run("serve", "--config", config, "--data", tmp_path / "data")
    assert done.returncode
    assert b"serve.toml: in [[scrape]]: Object contains unknown field `url`" in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yml", "# zürich\r\n- targets: [a:1]\r\n  labels: {version: 1.10, land: no, none: }\r\n- targets:\r\n"),
        ("a.json", '[{"targets": ["a:1"],\t"labels": {"version": 1.10, "land": "no", "none": null}}]'),
    ],
)
def test_the_labels_in_a_file_of_targets_stay_text(tmp_path, name, text, encoding):
    (tmp_path / name).write_text(text, encoding)
    discovery = Discovery(ScrapeJob(job="j", files=(str(tmp_path / "*"),)), "")
    [target] = discovery.refresh()
    assert dict(target.labels) == {"instance": "a:1", "job": "j", "land": "no", "version": "1.10"}
