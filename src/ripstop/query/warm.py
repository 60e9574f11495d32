"""Leaves a new Segment's small columns in the cache, since the newest rows are those most asked for."""

from ripstop.otlp.batch import Signal
from ripstop.query.sources import Scan, SegmentShelf
from ripstop.segment.reader import EVERY_GROUP, Segment

ROW_BYTES = 32  # about what a row's small columns take


def warm(segment: Segment) -> None:
    """To show one row, every column of its row group is read, and most of that time goes to the many small ones."""
    spans = segment.summary.spans
    if ROW_BYTES * sum(span.rows for span in spans.values()) > segment.cache.capacity // 4:
        return
    for name in spans:
        shelf, small = SegmentShelf(segment, Signal[name]), segment.reader(name).small_columns
        for source in shelf.sources(EVERY_GROUP):
            Scan(source).load(small)
