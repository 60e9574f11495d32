"""What a scrape needs besides its text: the target's labels, and which series it had, to mark those that go."""

import cython
from cython import address, cclass, cfunc, declare, final, nogil

from ripstop.kernels.base.buffer import Buffer, ascii_text, text_of
from ripstop.kernels.base.hashing import Interner
from ripstop.kernels.base.protobuf import advance, enter, payload, put_sized
from ripstop.kernels.base.types import I64, Code, Flag, LabelRef, Size, Text, Void
from ripstop.kernels.prometheus.label_set import LabelSet
from ripstop.kernels.prometheus.sample_writer import STALE_BITS, SampleWriter

EXPORTED_PREFIX = b"exported_"
EXPORTED_PREFIX_SIZE = declare(Code, 9)
EXPORTED_DEPTH_MAX = declare(Code, 8)


@final
@cclass
class TargetLabels:
    """The labels that every series of a target gets."""

    labels: LabelSet
    honour_exposed: Flag
    texts: list[bytes]  # keeps alive what `labels` points at

    def __init__(self, labels: dict[str, str], honour_exposed: Flag) -> None:
        """If a series has one of them already, its own wins or, without `honour_exposed`, becomes `exported_NAME`."""
        self.labels = LabelSet()
        self.honour_exposed = honour_exposed
        self.texts = []
        for name, value in labels.items():
            # The prefixes lie before each name, so that any renaming of it is a longer view of the same bytes.
            prefixes = EXPORTED_PREFIX * EXPORTED_DEPTH_MAX
            self.texts += prefixes + name.encode(), value.encode()
            prefixed = text_of(self.texts[-2])
            skipped: Size = len(prefixes)
            self.labels.add(Text(prefixed.start + skipped, prefixed.size - skipped), text_of(self.texts[-1]))

    @cfunc
    @nogil
    def add_to(self, series: LabelSet) -> Void:
        for place in range(self.labels.count):
            own: LabelRef = self.labels.get(place)
            exposed: LabelRef = series.find(own.name)
            if not exposed:
                series.add(own.name, own.value)
            elif not self.honour_exposed:
                value: Text = exposed.value
                exposed.value = own.value
                series.size += own.value.size
                series.add(self.exported_name(own.name, series), value)

    @cfunc
    @nogil
    def exported_name(self, name: Text, series: LabelSet) -> Text:
        for _ in range(EXPORTED_DEPTH_MAX):
            name = Text(name.start - EXPORTED_PREFIX_SIZE, name.size + EXPORTED_PREFIX_SIZE)
            if not series.find(name) and not self.labels.find(name):
                break
        return name


@final
@cclass
class ScrapedSeries:
    """The series of one scrape, by their labels as exposed. One that brings its own times is not among them."""

    keys: Interner
    types: Buffer  # a byte for each key
    key: Buffer

    def __init__(self) -> None:
        self.keys = Interner()
        self.types = Buffer()
        self.key = Buffer()

    def __len__(self) -> int:
        return self.keys.count

    def size(self) -> int:
        """Return the memory that is in use. The rest of a buffer is never touched."""
        return self.keys.texts.size + self.keys.extents.size + self.keys.slots.capacity + self.types.size

    @cfunc
    @nogil
    def note(self, labels: LabelSet, type: cython.int) -> Flag:
        """Add a series, whose labels are settled. Return False if it was there already."""
        self.key.size = 0
        for place in range(labels.count):
            put_sized(self.key, 1, labels.get(place).name)
            put_sized(self.key, 1, labels.get(place).value)
        known = self.keys.count
        if self.key.overflowed or not self.types.room(1) or self.keys.add(self.key.since(0)) < known:
            return False
        self.types.put_byte(type)
        return True

    def mark_gone(
        self,
        later: ScrapedSeries,  # noqa: F821
        target: TargetLabels,
        time_ms: I64,
        writer: SampleWriter,
        first: Size = 0,
        count: Size = 2**31 - 1,
    ) -> None:
        """Write a stale marker for each of so many series that a later scrape does not have."""
        with nogil:
            for number in range(first, min(first + count, self.keys.count)):
                key = self.keys.get(number)
                if later.keys.find(key) >= 0:
                    continue
                writer.labels.clear()
                cursor = enter(key)
                while advance(address(cursor)):
                    name = payload(address(cursor))
                    advance(address(cursor))
                    writer.labels.add(name, payload(address(cursor)))
                target.add_to(writer.labels)
                writer.describe(self.types.data[number], ascii_text(b""), ascii_text(b""))
                writer.begin_series()
                writer.put_sample(time_ms, STALE_BITS, 0)
