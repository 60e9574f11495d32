"""Prometheus scrapes the node exporter and writes to Ripstop, and both must then give the same answers."""

import json
import os
import time
from contextlib import closing
from functools import partial
from urllib.parse import urlencode

import pytest

from support.dashboard import QUERIES
from support.prometheus import Prometheus, free_address, node_exporter
from support.server import eventually

INTERVAL_MS = 200
SCRAPES = int(os.environ.get("PROMETHEUS_SCRAPES", "6"))  # before, in and after the outage


@pytest.fixture(scope="module")
def exporter(tmp_path_factory):
    with closing(node_exporter(tmp_path_factory.mktemp("exporter"))) as program:
        yield program


def ask_ripstop(server, path, **parameters):
    response = server.get(f"/api/v1/{path}?{urlencode(parameters)}")
    assert response.status == 200, response.content
    return json.loads(response.content)["data"]


def by_series(data):
    """Return the values of a matrix by their labels and time."""
    return {
        (*sorted(series["metric"].items()), moment): float(value)
        for series in data["result"]
        for moment, value in series["values"]
    }


def scrape_times_ms(ask):
    data = ask("query", query="up[1h]")
    return [round(moment * 1000) for *_, moment in by_series(data)] if data else []


def wait_for_more_scrapes(ask):
    wanted = len(scrape_times_ms(ask)) + SCRAPES
    eventually(lambda: len(scrape_times_ms(ask)) >= wanted, seconds=60 + SCRAPES)


def test_both_give_the_same_answers_though_ripstop_was_away(tmp_path, start_server, exporter):
    listen = "--listen", free_address()
    server = start_server(*listen)
    config = {
        "global": {"scrape_interval": f"{INTERVAL_MS}ms"},
        "scrape_configs": [{"job_name": "node", "static_configs": [{"targets": [exporter.address]}]}],
        "remote_write": [
            {
                "url": f"{server.url}/api/v1/write",
                "queue_config": {"batch_send_deadline": "100ms", "max_backoff": "200ms"},
                "metadata_config": {"send_interval": "1s"},
            }
        ],
    }
    with closing(Prometheus(tmp_path, config, "--scrape.discovery-reload-interval=100ms")) as prometheus:
        wait_for_more_scrapes(partial(ask_ripstop, server))
        server.call("seal")
        server.kill()
        wait_for_more_scrapes(prometheus.ask)
        ask = partial(ask_ripstop, start_server(*listen))
        wait_for_more_scrapes(prometheus.ask)
        times_ms = scrape_times_ms(prometheus.ask)
        eventually(lambda: scrape_times_ms(ask)[-1] > times_ms[-1])

        everything = {"query": '{job="node"}[1h]', "time": times_ms[-1] / 1000}
        samples = by_series(prometheus.ask("query", **everything))
        assert by_series(ask("query", **everything)) == pytest.approx(samples, rel=0, abs=0, nan_ok=True)

        # Prometheus 2 takes a sample that lies on the start of a range. So no range may start with a scrape's last
        # two digits, whether it ends at a step or, in a subquery, at a whole second.
        free_ms = sorted(set(range(100)) - {moment % 100 for moment in times_ms})
        range_ms = 1500 - free_ms[0]
        end_ms = times_ms[-1] // 100 * 100 - 100 + free_ms[1] - free_ms[0]
        steps = {"start": (end_ms - 2 * SCRAPES * INTERVAL_MS) / 1000, "end": end_ms / 1000, "step": 0.4}
        for query in QUERIES:
            question = {"query": query.replace("$range", f"{range_ms}ms"), **steps}
            expected = by_series(prometheus.ask("query_range", **question))
            assert expected or "node_filesystem" in query, query  # a container may show no filesystem
            assert by_series(ask("query_range", **question)) == pytest.approx(expected, rel=1e-9, nan_ok=True), query

        asked = {"metric": "node_cpu_seconds_total"}
        assert eventually(lambda: ask("metadata", **asked)) == prometheus.ask("metadata", **asked)


def test_ripstop_scrapes_the_exporter_itself(tmp_path, start_server, exporter):
    config = tmp_path / "serve.toml"
    config.write_text(f'[[scrape]]\njob = "node"\ntargets = ["{exporter.address}"]\ninterval = "500ms"\n')
    ask = partial(ask_ripstop, start_server("--config", config))
    [up] = eventually(lambda: ask("query", query="up == 1")["result"])
    assert up["metric"] == {"__name__": "up", "job": "node", "instance": exporter.address}
    assert eventually(lambda: ask("query", query='count({job="node"}) - 5 == sum(scrape_samples_scraped)')["result"])
    [boot] = eventually(lambda: ask("query", query="node_boot_time_seconds")["result"])
    assert float(boot["value"][1]) == pytest.approx(time.time() - time.clock_gettime(time.CLOCK_BOOTTIME), abs=5)
    assert ask("metadata", metric="node_load1")["node_load1"][0]["type"] == "gauge"
