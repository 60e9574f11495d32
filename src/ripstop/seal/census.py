"""Chooses, from a sample of its records, which attributes of a table get columns, and which texts dictionaries."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ripstop import kernels
from ripstop.otlp.arrays import Numbers, view_of
from ripstop.otlp.batch import Signal
from ripstop.otlp.decode import shred_records
from ripstop.otlp.find import in_buffer
from ripstop.otlp.tables import ATTRIBUTE_TYPES, Attribute, Choices

SAMPLE_ROWS = 128  # of each piece
COLUMNS_MAX = 48  # each costs every row group time, whether it uses the column or not
SHARE_MIN = 1 / 32
REPETITIVE_SHARE = 0.7  # of a sample, that is distinct
CANDIDATES_MAX = 1024
KEY_BYTES_MAX = 128
TYPE_NAMES = {ord(name[0]): name for name in ATTRIBUTE_TYPES}


# Multiples of the golden ratio spread evenly, and fall in step with no period in the rows.
SAMPLE_PLACES = np.sort(np.arange(SAMPLE_ROWS) * 0.6180339887498949 % 1)


class Poll(NamedTuple):
    rows: int
    distinct_bodies: float
    estimates: dict[bytes, Numbers]  # rows with the key, and of those how many had a value not yet seen


def poll(signal: Signal, entries: Numbers, data: bytes | memoryview, data_offset: int) -> Poll:
    sample = entries.take(np.unique((SAMPLE_PLACES * len(entries)).astype(np.int64)))
    records, scale = in_buffer(data, sample["record"] - data_offset), len(entries) / len(sample)
    columns = shred_records(signal, records, sample["message"].astype(np.uint8))
    keys, members = kernels.list_members(view_of(columns.get("attributes")))
    numbers, hashes = np.frombuffer(members, np.int64).reshape(-1, 2).T
    distinct = numbers[np.unique(hashes + numbers, return_index=True)[1]]
    counts = np.column_stack([np.bincount(found, minlength=len(keys)) for found in (numbers, distinct)])
    counts[[key[0] not in TYPE_NAMES for key in keys]] = 0
    commonest = np.argsort(-counts[:, 0], kind="stable")[:CANDIDATES_MAX]
    estimates = {
        keys[place]: counts[place] * scale
        for place in commonest
        if counts[place, 0] and len(keys[place]) <= KEY_BYTES_MAX
    }
    return Poll(len(entries), len(columns["body"].unique()) * scale if "body" in columns else 0, estimates)


class Census:
    def __init__(self) -> None:
        self._rows, self._distinct_bodies = 0, 0.0
        self._estimates: dict[bytes, Numbers] = {}

    def add(self, poll: Poll) -> None:
        self._rows, self._distinct_bodies = self._rows + poll.rows, self._distinct_bodies + poll.distinct_bodies
        for key, counts in poll.estimates.items():
            self._estimates[key] = self._estimates.get(key, 0) + counts
        if len(self._estimates) > 2 * CANDIDATES_MAX:
            self._estimates = dict(self._commonest(CANDIDATES_MAX))

    def choose(self) -> Choices:
        chosen = {
            Attribute(TYPE_NAMES[key[0]], key[1:].decode()): distinct / rows
            for key, (rows, distinct) in sorted(self._commonest(COLUMNS_MAX), key=lambda item: item[0][1:])
            if rows >= SHARE_MIN * self._rows
        }
        spellings = Counter(attribute.column.casefold() for attribute in chosen)  # SQL engines ignore case in names
        attributes = tuple(one for one in chosen if spellings[one.column.casefold()] == 1 and one.key.isprintable())
        variety = {one.column: chosen[one] for one in attributes if one.type == "string"}
        variety |= {"body": self._distinct_bodies / self._rows} if self._distinct_bodies else {}
        return Choices(attributes, frozenset(column for column, share in variety.items() if share < REPETITIVE_SHARE))

    def _commonest(self, count: int) -> list[tuple[bytes, Numbers]]:
        return sorted(self._estimates.items(), key=lambda item: -item[1][0])[:count]
