"""A log record's level: from its severity number, else from its severity text."""

import numpy as np
import pyarrow as pa

from ripstop.common.levels import LEVELS, RANKS
from ripstop.otlp.arrays import Cells, Columns, from_codes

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
