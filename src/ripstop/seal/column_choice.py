"""Chooses, from samples of its records, which attributes of a table get columns, and which texts get dictionaries."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ripstop import kernels
from ripstop.otlp.arrays import Numbers, view_of
from ripstop.otlp.batch import Signal
from ripstop.otlp.decode import shred_records
from ripstop.otlp.locate import records_at
from ripstop.otlp.tables import ATTRIBUTE_TYPES, Attribute, ColumnOptions

SAMPLE_ROWS = 128  # of each run of records
COLUMNS_MAX = 48  # each costs every row group time, whether it uses the column or not
SHARE_MIN = 1 / 32  # of the rows, that must have an attribute
REPETITIVE_SHARE = 0.7  # of a sample, that is distinct
CANDIDATES_MAX = 1024
KEY_BYTES_MAX = 128
TYPE_NAMES = {ord(name[0]): name for name in ATTRIBUTE_TYPES}
# Multiples of the golden ratio spread evenly, and fall in step with no period in the rows.
SAMPLE_PLACES = np.sort(np.arange(SAMPLE_ROWS) * 0.6180339887498949 % 1)


class KeyEstimate(NamedTuple):
    rows: float  # that have the key
    distinct: float  # values among those


KeyEstimates = dict[bytes, KeyEstimate]  # by the first letter of the value's type, and then the key


class RecordSample(NamedTuple):
    """What a sample says of the records that it was drawn from."""

    rows: int
    distinct_bodies: float
    keys: KeyEstimates


def sample_records(signal: Signal, entries: Numbers, data: bytes | memoryview, data_offset: int) -> RecordSample:
    sample = entries.take(np.unique((SAMPLE_PLACES * len(entries)).astype(np.int64)))
    scale = len(entries) / len(sample)
    records = records_at(data, sample["record"] - data_offset)
    columns = shred_records(signal, records, sample["message"].astype(np.uint8))
    keys, members = kernels.list_members(view_of(columns.get("attributes")))
    key_numbers, value_hashes = np.frombuffer(members, np.int64).reshape(-1, 2).T
    _, first_of_each_value = np.unique(value_hashes + key_numbers, return_index=True)
    rows = np.bincount(key_numbers, minlength=len(keys))
    distinct = np.bincount(key_numbers[first_of_each_value], minlength=len(keys))
    rows[[key[0] not in TYPE_NAMES for key in keys]] = 0
    commonest = np.argsort(-rows, kind="stable")[:CANDIDATES_MAX].tolist()
    estimates = {
        keys[number]: KeyEstimate(int(rows[number]) * scale, int(distinct[number]) * scale)
        for number in commonest
        if rows[number] and len(keys[number]) <= KEY_BYTES_MAX
    }
    distinct_bodies = len(columns["body"].unique()) * scale if "body" in columns else 0
    return RecordSample(len(entries), distinct_bodies, estimates)


class ColumnChooser:
    """Adds up a table's samples."""

    def __init__(self) -> None:
        self._rows = 0
        self._distinct_bodies = 0.0
        self._keys: KeyEstimates = {}

    def add(self, sample: RecordSample) -> None:
        self._rows += sample.rows
        self._distinct_bodies += sample.distinct_bodies
        for key, more in sample.keys.items():
            known = self._keys.get(key, KeyEstimate(0, 0))
            self._keys[key] = KeyEstimate(known.rows + more.rows, known.distinct + more.distinct)
        if len(self._keys) > 2 * CANDIDATES_MAX:
            self._keys = self._commonest(CANDIDATES_MAX)

    def choose(self) -> ColumnOptions:
        commonest = self._commonest(COLUMNS_MAX)
        distinct_shares = {}
        for key in sorted(commonest, key=lambda key: key[1:]):
            rows, distinct = commonest[key]
            if rows >= SHARE_MIN * self._rows:
                distinct_shares[Attribute(TYPE_NAMES[key[0]], key[1:].decode())] = distinct / rows
        spellings = Counter(one.column.casefold() for one in distinct_shares)  # SQL engines ignore case in names
        attributes = [one for one in distinct_shares if spellings[one.column.casefold()] == 1 and one.key.isprintable()]
        texts = {one.column: distinct_shares[one] for one in attributes if one.type == "string"}
        if self._distinct_bodies:
            texts["body"] = self._distinct_bodies / self._rows
        repetitive = frozenset(column for column, share in texts.items() if share < REPETITIVE_SHARE)
        return ColumnOptions(tuple(attributes), repetitive)

    def _commonest(self, count: int) -> KeyEstimates:
        keys = sorted(self._keys, key=lambda key: -self._keys[key].rows)
        return {key: self._keys[key] for key in keys[:count]}
