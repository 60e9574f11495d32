"""A log record's level: from its severity number, else from its severity text."""

import numpy as np
import pyarrow as pa

from ripstop.otlp.arrays import Cells, Columns, from_codes

LEVELS = ["unknown", "trace", "debug", "info", "warn", "error", "fatal"]
# Syslog's, Java's, .NET's and Python's names, placed as the OpenTelemetry log data model places them.
OTHER_NAMES = {
    "trace": "finest verbose",
    "debug": "fine finer config",
    "info": "information informational notice",
    "warn": "warning",
    "error": "err severe",
    "fatal": "critical crit alert emerg emergency panic",
}
RANKS = {name: rank for rank, level in enumerate(LEVELS) for name in [level, *OTHER_NAMES.get(level, "").split()]}
LEVEL_NAMES = pa.array(LEVELS)


def rank_of(text: str) -> int:
    return RANKS.get(text.strip().lower().rstrip("234"), 0)


def level_column(columns: Columns, rows: int) -> pa.Array:
    ranks = np.zeros(rows, np.int32)
    if "severity_number" in columns:
        numbers = Cells(columns["severity_number"]).numbers
        ranks = np.where((numbers > 0) & (numbers <= 24), (numbers + 3) >> 2, 0)
    if "severity_text" in columns and not ranks.all():
        texts = Cells(columns["severity_text"])
        named = np.array([rank_of(text) for text in texts.dictionary.values]).take(texts.numbers, mode="clip")
        ranks = np.where(ranks > 0, ranks, named if texts.valid is None else named * texts.valid)
    return from_codes(ranks, LEVEL_NAMES)
