"""Chooses, from a sample of its records, which attributes of a table get columns, and which texts dictionaries."""

from collections import Counter

import numpy as np

from ripstop import kernels
from ripstop.otlp.arrays import Numbers, view_of
from ripstop.otlp.batch import Signal
from ripstop.otlp.decode import shred_records
from ripstop.otlp.find import in_buffer
from ripstop.otlp.tables import ATTRIBUTE_TYPES, Attribute
from ripstop.segment.rows import Choices

SAMPLE_ROWS = 128  # of each piece
COLUMNS_MAX = 48  # each costs every row group time, whether it uses the column or not
SHARE_MIN = 1 / 32
REPETITIVE_SHARE = 0.7  # of a sample, that is distinct
CANDIDATES_MAX = 1024
KEY_BYTES_MAX = 128
TYPE_NAMES = {ord(name[0]): name for name in ATTRIBUTE_TYPES}


class Census:
    def __init__(self, signal: Signal) -> None:
        self._signal, self._rows, self._distinct_bodies = signal, 0, 0.0
        self._random = np.random.RandomState(0)  # its stream is frozen, so a Segment depends only on its journal file
        self._estimates: dict[bytes, Numbers] = {}  # rows with the key, and of those how many had a value not yet seen

    def add(self, entries: Numbers, data: bytes, data_offset: int) -> None:
        self._rows += len(entries)
        sample = entries.take(np.unique(self._random.randint(len(entries), size=SAMPLE_ROWS)))
        columns = shred_records(self._signal, sample, in_buffer(data, sample["record"] - data_offset))
        if "body" in columns:
            self._distinct_bodies += len(columns["body"].unique()) * len(entries) / len(sample)
        keys, members = kernels.list_members(view_of(columns.get("attributes")))
        numbers, hashes = np.frombuffer(members, np.int64).reshape(-1, 2).T
        distinct = numbers[np.unique(hashes + numbers, return_index=True)[1]]
        counts = np.column_stack([np.bincount(found, minlength=len(keys)) for found in (numbers, distinct)])
        for place in np.argsort(-counts[:, 0], kind="stable")[:CANDIDATES_MAX]:
            if len(key := keys[place]) <= KEY_BYTES_MAX:
                self._estimates[key] = self._estimates.get(key, 0) + counts[place] * (len(entries) / len(sample))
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
        variety = {one.column: chosen[one] for one in attributes} | {"body": self._distinct_bodies / self._rows}
        return Choices(attributes, {column for column, share in variety.items() if share < REPETITIVE_SHARE})

    def _commonest(self, count: int) -> list[tuple[bytes, Numbers]]:
        return sorted(self._estimates.items(), key=lambda item: -item[1][0])[:count]
