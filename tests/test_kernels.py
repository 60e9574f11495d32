"""The loops that work in strides, against plain Python, at every length around their strides."""

import os
import random
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from ripstop import kernels
from ripstop.limits import MiB
from ripstop.otlp.arrays import ColumnArray, view_of
from ripstop.otlp.batch import Signal, admit
from ripstop.otlp.write import request_of, sized
from ripstop.system import cores


def test_a_texts_grams_are_all_those_that_a_search_could_probe():
    rng = random.Random(1)
    for size in [*range(30), *range(5115, 5135), 40_000]:
        text = bytes(rng.choices(b"abcdefAB \0\xff", k=size))
        assert sorted(np.frombuffer(kernels.gram_hashes(text), np.uint64)) == sorted(set(kernels.needle_hashes(text)))


@pytest.mark.parametrize("fold", [False, True])
def test_a_search_finds_the_cells_that_hold_the_needle(fold):
    rng = random.Random(2)
    for _ in range(400):
        cells = ["".join(rng.choices("aAb@`", k=rng.choice([0, 3, 60, 70, 200]))) for _ in range(rng.randrange(1, 9))]
        needle, found = "".join(rng.choices("ab@`", k=rng.randrange(1, 7))), np.zeros(len(cells), np.uint8)
        kernels.mark_containing(view_of(pa.array(cells)), needle.encode(), fold, found)
        assert found.tolist() == [needle in (cell.lower() if fold else cell) for cell in cells]


def test_a_broken_byte_is_noticed_wherever_it_lies_in_a_key_or_value():
    for size in range(1, 35):
        for place in range(size):
            broken = b"a" * place + b"\xff" + b"a" * (size - place - 1)
            for key, value in ((broken, b"v"), (b"k", broken)):
                record = sized(6, sized(1, key) + sized(2, sized(1, value)))
                assert admit(Signal.logs, request_of({}, sized(2, record)), MiB).repaired_texts == 1


@pytest.mark.parametrize("bits", [7, 15, 31, 63])
def test_integers_are_narrowed_as_far_as_they_fit(bits):
    ends = [-(2**bits), None, 2**bits - 1]
    narrow = ColumnArray(pa.array(ends)).narrowed().array
    assert (narrow.to_pylist(), narrow.type.bit_width) == (ends, bits + 1)
    if bits < 63:
        assert ColumnArray(pa.array([2**bits])).narrowed().array.to_pylist() == [2**bits]


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity") or cores.COUNT < 2, reason="needs Linux and two cores")
def test_two_threads_are_apart_only_while_the_work_lasts():
    allowed, seen = os.sched_getaffinity(0), []
    with ThreadPoolExecutor(1) as pool:
        pool.submit(cores.beside_me(lambda: seen.extend(map(os.sched_getaffinity, (0, os.getpid()))))).result()
        assert not seen[0] & seen[1] and seen[0] | seen[1] == allowed
        assert os.sched_getaffinity(0) == pool.submit(os.sched_getaffinity, 0).result() == allowed


def test_no_two_kernels_define_one_name():
    """They are compiled as one module, in which the later constant or function would silently replace the other."""
    defined = Counter()
    for path in Path(kernels.__file__).parent.glob("*/*.py"):
        defined.update(set(re.findall(r"^(?:def |class |(?=\w+ = ))(\w+)", path.read_text(), re.MULTILINE)))
    assert defined["Buffer"] == defined["VARINT"] == defined["enter"] == 1
    assert [name for name, files in defined.items() if files > 1] == []
