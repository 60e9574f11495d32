"""Turns one target's scrapes into OTLP: their samples, stale markers for what went, and `up` and its like."""

import logging
from collections.abc import Callable
from typing import NamedTuple

from ripstop import kernels
from ripstop.agent.scrape.fetch import Exposition, ScrapeFailed
from ripstop.agent.scrape.jobs import Target
from ripstop.errors import BadInput, TooLarge
from ripstop.limits import SCRAPE_MEMORY_BYTES, KiB

REPORT = """\
# HELP up 1 if the target was scraped, and 0 if that failed.
# TYPE up gauge
up {up}
# HELP scrape_duration_seconds How long the target took to answer.
# TYPE scrape_duration_seconds gauge
scrape_duration_seconds {duration_s:.6f}
# HELP scrape_samples_scraped How many samples the target exposed.
# TYPE scrape_samples_scraped gauge
scrape_samples_scraped {scraped}
# HELP scrape_samples_post_metric_relabeling How many of the target's samples were stored.
# TYPE scrape_samples_post_metric_relabeling gauge
scrape_samples_post_metric_relabeling {stored}
# HELP scrape_series_added How many series the scrape before did not have.
# TYPE scrape_series_added gauge
scrape_series_added {added}
"""
log = logging.getLogger(__name__)

Store = Callable[[bytes], bool]  # takes a request, and returns whether it is durable


class Parsed(NamedTuple):
    """A scrape as OTLP. One that failed has nothing but its complaint."""

    payload: bytes = b""
    series: kernels.ScrapedSeries = kernels.ScrapedSeries()
    scraped: int = 0
    stored: int = 0
    is_up: bool = False
    complaint: str = ""


class Recorder:
    """Remembers the series that were last stored for a target. One thread at a time may use it."""

    def __init__(self, target: Target, honor_labels: bool) -> None:
        self._name = target.name
        self._labels = kernels.TargetLabels(dict(target.labels), honor_labels)
        self._samples = Parsed()
        self._report = Parsed()
        self._complaint = ""

    def record(self, outcome: Exposition | ScrapeFailed, time_ms: int, duration_s: float, store: Store) -> bool:
        """Store a scrape, and return whether that could be done. One that failed makes all its series stale."""
        if isinstance(outcome, ScrapeFailed):
            samples = Parsed(complaint=f"is down: {outcome}")
        else:
            samples = self._parse(outcome, time_ms)
        self._log_change(samples.complaint)
        markers, gone = self._stale_markers(self._samples, samples, time_ms)
        added = len(samples.series) - len(self._samples.series) + gone
        text = REPORT.format(
            up=int(samples.is_up), duration_s=duration_s, scraped=samples.scraped, stored=samples.stored, added=added
        )
        report = self._parse(Exposition(bytearray(text, "ascii"), is_open_metrics=False), time_ms)
        if not store(samples.payload + markers + report.payload):
            return False
        self._samples = Parsed(series=samples.series)
        self._report = Parsed(series=report.series)
        return True

    def last_markers(self, time_ms: int) -> bytes:
        """Return a request that makes every series stale, `up` too, for a target that is no longer scraped."""
        return b"".join(self._stale_markers(last, Parsed(), time_ms)[0] for last in (self._samples, self._report))

    def _parse(self, exposition: Exposition, time_ms: int) -> Parsed:
        writer = kernels.SampleWriter(len(exposition.body), SCRAPE_MEMORY_BYTES)
        reader = kernels.ExpositionReader(writer, self._labels, time_ms)
        try:
            reader.read(exposition.body, exposition.is_open_metrics)
            payload = writer.finish()
        except (BadInput, TooLarge) as error:
            return Parsed(complaint=f"is down: {error}")
        complaint = f"has samples that are not stored, such as {writer.first_refusal()}" if writer.refused else ""
        return Parsed(payload, reader.series, reader.scraped, writer.samples, True, complaint)

    def _stale_markers(self, earlier: Parsed, later: Parsed, time_ms: int) -> tuple[bytes, int]:
        """Return them as a request, and their number."""
        writer = kernels.SampleWriter(KiB, 2 * SCRAPE_MEMORY_BYTES)
        earlier.series.mark_gone(later.series, self._labels, time_ms, writer)
        return writer.finish(), writer.samples + writer.refused

    def _log_change(self, complaint: str) -> None:
        if complaint != self._complaint:
            level = logging.WARNING if complaint else logging.INFO
            log.log(level, "%s", ascii(f"the target {self._name} {complaint or 'is well again'}")[1:-1])
        self._complaint = complaint
