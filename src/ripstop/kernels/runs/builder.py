"""Sorts located points into runs as they come.

Two points are in one run if their contexts are the same, and their records are the same to the byte but for the time,
the value and, in a delta sum, the start time. Series mostly come in the same order in each request, so the run that
followed last time is tried first, and a point then costs one comparison.
"""

import cython
from cython import address, cast, cclass, cfunc, declare, final, inline, nogil
from cython.cimports.libc.string import memcpy, memset

from ripstop.kernels.base.buffer import Buffer, load_u64, text_of
from ripstop.kernels.base.hashing import TABLE_SEED, Interner, hash_text, mix, same_text
from ripstop.kernels.base.protobuf import find_field
from ripstop.kernels.base.types import (
    I64,
    U32,
    Bytes,
    Code,
    Entry,
    EntryRef,
    Extent,
    Filled,
    Flag,
    Indices,
    Input,
    Size,
    Text,
    Void,
)
from ripstop.kernels.otlp.schema import MESSAGES
from ripstop.kernels.runs.points import (
    INTEGER_VALUE,
    PointGatherer,
    RunPoints,
    fill_slots,
    slots_of,
)
from ripstop.kernels.runs.types import (
    Change,
    ChangeRef,
    Moment,
    MomentRef,
    Point,
    PointContext,
    PointContextRef,
    Run,
    RunRef,
    Slots,
)

NUMBER_POINT = declare(cython.int, MESSAGES.index("NumberDataPoint"))
CONTEXT_TEMPORALITY_FIELD = declare(Code, 14)  # of a metric's context
DELTA_TEMPORALITY = declare(Code, 1)
RUN_POINTS_MAX = declare(Code, 16384)  # so that a row group can be cut to size
INTEGER_MAX = declare(cython.const[I64], 2**61)  # so that no difference overflows
NO_RUN = declare(cython.const[U32], 0xFFFFFFFF)


@final
@cclass
class RunBuilder:
    """Runs are numbered in order of first appearance. The caller lets one thread at a time use it."""

    count = declare(Size, visibility="readonly")
    runs: Buffer
    records: Buffer
    table: Buffer  # open addressing over the runs that can grow; a slot holds a run's number plus one
    moments: Interner
    changes: Buffer
    context_texts: Interner
    contexts: Interner
    previous: U32  # the run of the last point
    scratch: Buffer
    in_hand: RunPoints

    def __init__(self) -> None:
        self.runs = Buffer()
        self.records = Buffer()
        self.table = Buffer()
        self.table.put_zeros(1024)
        self.moments = Interner()
        self.changes = Buffer()
        self.context_texts = Interner()
        self.contexts = Interner()
        self.previous = NO_RUN
        self.scratch = Buffer()
        self.in_hand = RunPoints()

    def size(self) -> int:
        """Return the bytes that it holds."""
        size = self.runs.size + self.records.size + self.table.size + self.changes.size
        return size + interned_bytes(self.moments) + interned_bytes(self.context_texts) + interned_bytes(self.contexts)

    def add(self, entries: Input, data: Input, offset: Size, contexts: Input) -> None:
        """Add the points that a Locator found in `data`, which lies at `offset` of its file."""
        first = cast(EntryRef, text_of(entries).start)
        located = declare(PointContext)
        context: U32 = 0
        with nogil:
            for row in range(entries.shape[0] // cython.sizeof(Entry)):
                entry = first + row
                if row == 0 or not same_text(context_text(address(located)), Text(cast(Bytes, entry.contexts), 24)):
                    context = self.add_context(entry, address(located), text_of(contexts).start, context, row == 0)
                if self.has_failed():
                    break
                record = Text(text_of(data).start + entry.record.offset - offset, entry.record.size)
                self.add_point(entry, record, context)
        if self.has_failed():
            raise MemoryError("there is no memory for more runs")

    def describe(self) -> tuple[Filled, Filled]:
        """Return each run's locality and its count of points, in 64 bits."""
        localities = Buffer(8 * self.count)
        counts = Buffer(8 * self.count)
        for number in range(self.count):
            localities.put_u64(self.run(number).locality)
            counts.put_u64(self.run(number).count)
        return localities, counts

    def heads(self, numbers: Indices) -> Filled:
        """Return an entry for each of these runs' first points. They point into `head_bytes`."""
        entries = Buffer(cython.sizeof(Entry) * numbers.shape[0])
        entry = declare(Entry)
        self.require(numbers)
        with nogil:
            for place in range(numbers.shape[0]):
                run = self.run(numbers[place])
                moment = self.moment(run.first_moment)
                head = Point(moment.time, moment.batch, run.first_index, moment.start, run.first_value)
                fill_slots(self.records.data + run.record.offset, run.slots, address(head))
                entry.time = head.time
                entry.batch = head.batch
                entry.index = head.index
                entry.locality = run.locality
                entry.message = run.message
                entry.record = run.record
                memcpy(entry.contexts, self.contexts.get(run.context).start, 24)
                entries.put(address(entry), cython.sizeof(Entry))
        return entries

    def head_bytes(self) -> tuple[Filled, Filled]:
        """Return the records and the contexts that `heads` points into. They last only until the next `add`."""
        return self.records, self.context_texts.texts

    def gather(self, numbers: Indices, samples: PointGatherer) -> None:
        """Give the writer the points of these runs."""
        self.require(numbers)
        with nogil:
            for place in range(numbers.shape[0]):
                self.load(self.run(numbers[place]))
                samples.add(self.in_hand)
        self.in_hand.points.check()

    @cfunc
    def require(self, numbers: Indices) -> object:
        for place in range(numbers.shape[0]):
            if not 0 <= numbers[place] < self.count:
                raise IndexError(f"there is no run {numbers[place]}")
        return None

    @cfunc
    @inline
    @nogil
    def run(self, number: Size) -> RunRef:
        return cast(RunRef, self.runs.data) + number

    @cfunc
    @inline
    @nogil
    def moment(self, number: U32) -> MomentRef:
        return cast(MomentRef, self.moments.texts.data) + number

    @cfunc
    @inline
    @nogil
    def has_failed(self) -> Flag:
        interned: Flag = (
            self.moments.texts.overflowed | self.context_texts.texts.overflowed | self.contexts.texts.overflowed
        )
        return interned | self.runs.overflowed | self.changes.overflowed | self.scratch.overflowed

    @cfunc
    @nogil
    def add_context(self, entry: EntryRef, located: PointContextRef, texts: Bytes, last: U32, is_first: Flag) -> U32:
        """Return the number of an entry's context. `located` and `last` are those of the entry before."""
        own = declare(PointContext)
        if not is_first:
            memcpy(address(own), self.contexts.get(last).start, 24)
        for depth in range(3):
            extent = entry.contexts[depth]
            if is_first or extent.offset != located.extents[depth].offset or extent.size != located.extents[depth].size:
                number = self.context_texts.find_or_add(Text(texts + extent.offset, extent.size))
                if self.context_texts.texts.overflowed:
                    return 0
                own.extents[depth] = self.context_texts.extent(number)
                located.extents[depth] = extent
        return self.contexts.find_or_add(context_text(address(own)))

    @cfunc
    @inline
    @nogil
    def add_point(self, entry: EntryRef, record: Text, context: U32) -> Void:
        number: U32 = NO_RUN if self.previous == NO_RUN else self.run(self.previous).successor
        if number == NO_RUN or not self.belongs(self.run(number), record, context):
            number = self.find_run(entry, record, context)
            if number == NO_RUN:
                return
            if self.previous != NO_RUN:
                self.run(self.previous).successor = number
        self.previous = number
        self.extend(self.run(number), entry, record)

    @cfunc
    @inline
    @nogil
    def belongs(self, run: RunRef, record: Text, context: U32) -> Flag:
        """Say whether the point can join the run. Its slots are copied in, so that the rest compares in one go."""
        if run.context != context or run.record.size != record.size or run.count == RUN_POINTS_MAX:
            return False
        slots = run.slots
        if not (slots.plain and has_usable_slots(record, slots)):
            return False
        kept = self.records.data + run.record.offset
        memcpy(kept + slots.time, record.start + slots.time, 8)
        if slots.start:
            memcpy(kept + slots.start, record.start + slots.start, 8)
        if slots.value:
            memcpy(kept + slots.value, record.start + slots.value, 8)
        return same_text(Text(kept, record.size), record)

    @cfunc
    @nogil
    def find_run(self, entry: EntryRef, record: Text, context: U32) -> U32:
        """Return the run that the point belongs to, which is a new one if need be."""
        slots = slots_of(record, cast(cython.int, entry.message) == NUMBER_POINT)
        start: I64 = max(0, cast(I64, load_u64(record.start + slots.start))) if slots.start else 0
        if not (start and slots.plain and self.is_delta(context)):
            slots.start = 0
        slots.plain = slots.plain and slots.time and has_usable_slots(record, slots)
        if not slots.plain:
            slots.time = 0
            slots.start = 0
            return self.new_run(entry, record, context, slots, start, 0)
        hashed = self.hash_without_slots(record, slots, context)
        table = cast(cython.p_uint, self.table.data)
        mask = self.table.size // 4 - 1
        place: Size = hashed & mask
        while table[place]:
            run = self.run(table[place] - 1)
            if run.hash == hashed and self.belongs(run, record, context):
                return table[place] - 1
            if run.hash == hashed and run.count == RUN_POINTS_MAX:
                break  # the new run takes its place
            place = (place + 1) & mask
        number = self.new_run(entry, record, context, slots, start, hashed)
        if number != NO_RUN:
            table[place] = number + 1
            if 8 * self.count > self.table.size:  # over half full
                self.grow_table()
        return number

    @cfunc
    @nogil
    def is_delta(self, context: U32) -> Flag:
        metric = cast(PointContextRef, self.contexts.get(context).start).extents[2]
        text = Text(self.context_texts.texts.data + metric.offset, metric.size)
        return find_field(text, CONTEXT_TEMPORALITY_FIELD).value == DELTA_TEMPORALITY

    @cfunc
    @nogil
    def hash_without_slots(self, record: Text, slots: Slots, context: U32) -> U32:
        blank = Point(0, 0, 0, 0, 0)
        self.scratch.size = 0
        self.scratch.put_text(record)
        if not self.scratch.overflowed:
            fill_slots(self.scratch.data, slots, address(blank))
        return hash_text(self.scratch.since(0), mix(TABLE_SEED, context))

    @cfunc
    @nogil
    def new_run(self, entry: EntryRef, record: Text, context: U32, slots: Slots, start: I64, hashed: U32) -> U32:
        if not (self.runs.room(cython.sizeof(Run)) and self.records.room(record.size)):
            self.runs.overflowed = True
            return NO_RUN
        run = self.run(self.count)
        memset(run, 0, cython.sizeof(Run))
        run.locality = entry.locality
        run.record = Extent(self.records.size, record.size)
        run.slots = slots
        run.hash = hashed
        run.context = context
        run.message = entry.message
        run.start = start
        run.first_index = entry.index
        run.moment = NO_RUN
        run.change = NO_RUN
        run.successor = NO_RUN
        if slots.value:
            run.first_value = run.last_value = load_u64(record.start + slots.value)
        self.records.put_text(record)
        self.runs.size += cython.sizeof(Run)
        self.count += 1
        return self.count - 1

    @cfunc
    @nogil
    def grow_table(self) -> Void:
        size = self.table.size
        while size < 8 * self.count:
            size *= 2
        self.table.size = 0
        if not self.table.room(size):
            self.runs.overflowed = True
            return
        self.table.put_zeros(size)
        table = cast(cython.p_uint, self.table.data)
        mask = size // 4 - 1
        for number in range(self.count):
            run = self.run(number)
            if run.slots.plain and run.count < RUN_POINTS_MAX:
                place: Size = run.hash & mask
                while table[place]:
                    place = (place + 1) & mask
                table[place] = number + 1

    @cfunc
    @inline
    @nogil
    def extend(self, run: RunRef, entry: EntryRef, record: Text) -> Void:
        start: I64 = load_u64(record.start + run.slots.start) if run.slots.start else 0
        moment = Moment(entry.time, start, entry.batch, entry.index - run.first_index, run.moment)
        run.moment = self.moments.add(Text(cast(Bytes, address(moment)), cython.sizeof(Moment)))
        if not run.count:
            run.first_moment = run.moment
        if run.slots.value and load_u64(record.start + run.slots.value) != run.last_value:
            run.last_value = load_u64(record.start + run.slots.value)
            change = Change(run.last_value, run.count, run.change)
            run.change = self.changes.size // cython.sizeof(Change)
            self.changes.put(address(change), cython.sizeof(Change))
        run.count += 1

    @cfunc
    @nogil
    def load(self, run: RunRef) -> Void:
        """Put a run's points `in_hand`, following its chains from the last."""
        points = self.in_hand.resize(run.count)
        self.in_hand.value_kind = run.slots.value_kind
        moment_number = run.moment
        change_number = run.change
        changes = cast(ChangeRef, self.changes.data)
        for place in range(self.in_hand.count - 1, -1, -1):
            moment = self.moment(moment_number)
            moment_number = moment.previous
            if change_number != NO_RUN and changes[change_number].place > place:
                change_number = changes[change_number].previous
            points[place].time = moment.time
            points[place].batch = moment.batch
            points[place].index = cast(I64, run.first_index) + moment.index_shift
            points[place].start = moment.start or run.start
            points[place].value = run.first_value if change_number == NO_RUN else changes[change_number].value


@cfunc
@inline
@nogil
def context_text(context: PointContextRef) -> Text:
    return Text(cast(Bytes, context), cython.sizeof(PointContext))


@cfunc
@inline
@nogil
def has_usable_slots(record: Text, slots: Slots) -> Flag:
    """A time of zero or less counts as absent, and so would not come back from its column."""
    if cast(I64, load_u64(record.start + slots.time)) <= 0:
        return False
    if slots.start and cast(I64, load_u64(record.start + slots.start)) <= 0:
        return False
    return (
        slots.value_kind != INTEGER_VALUE
        or -INTEGER_MAX < cast(I64, load_u64(record.start + slots.value)) < INTEGER_MAX
    )


@cfunc
def interned_bytes(interner: Interner) -> Size:
    return interner.texts.size + interner.extents.size + interner.slots.size
