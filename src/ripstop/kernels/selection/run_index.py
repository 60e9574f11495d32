"""The index from matchers to the runs of one block.

A series' labels are in three parts that share no name: its view's, its resource's and its attributes'. A view is one
way in which a metric shows in PromQL, such as one bucket of a histogram.
"""

from typing import Any

import cython
from cython import address, cast, cclass, cfunc, declare, final, inline, nogil, p_uint

from ripstop.kernels.base.buffer import Buffer, text_of
from ripstop.kernels.base.column import Column
from ripstop.kernels.base.hashing import Interner, same_text
from ripstop.kernels.base.types import U32, U64, Filled, Flag, Indices, Input, Size, Text, Void
from ripstop.kernels.base.view import View
from ripstop.kernels.query.fragment import zeroed
from ripstop.kernels.selection.label_matchers import FAILED_VERDICT, MISSED_VERDICT, LabelMatchers
from ripstop.kernels.selection.label_pool import LabelPool, labels_in, put_merged_labels, take_label
from ripstop.kernels.selection.label_writer import POINT_RANK, LabelWriter
from ripstop.kernels.selection.types import (
    KnownPart,
    LabelCursor,
    MetricView,
    RunMatch,
    RunMatchRef,
    RunStretch,
)


@cfunc
@nogil
def put_match_labels(out: Buffer, pool: LabelPool, found: RunMatchRef) -> Void:
    parts = declare(LabelCursor[3])
    for side in range(3):
        parts[side] = pool.labels(found.parts[side])
    put_merged_labels(out, parts, 3)


@final
@cclass
class RunLabeller:
    """Works out the parts of runs' labels, once for each distinct resource and set of attributes."""

    pool: LabelPool
    writer: LabelWriter
    resources: View
    nodes: View
    attributes: View
    names: Interner  # those of views, and then those of resources
    view_names: Size
    stored: Buffer  # what is being looked up in `seen`
    seen: Interner
    known: Buffer  # for each of `seen`

    def __init__(self, resources: View, nodes: View, attributes: View, mentioned: list[bytes]) -> None:
        self.pool = LabelPool()
        self.writer = LabelWriter(mentioned)
        self.resources = resources
        self.nodes = nodes
        self.attributes = attributes
        self.names = Interner()
        self.stored = Buffer()
        self.seen = Interner()
        self.known = Buffer()

    @cfunc
    def check(self) -> object:
        self.pool.check()
        self.writer.check()
        self.names.texts.check()
        self.stored.check()
        self.seen.texts.check()
        return self.known.check()

    @cfunc
    @nogil
    def add_view(self, packed: Text) -> Size:
        """Return its part. All views come before any resource."""
        cursor = labels_in(packed)
        while take_label(address(cursor)):
            self.names.add(cursor.name)
        self.view_names = self.names.count
        return self.pool.add(packed)

    @cfunc
    @nogil
    def recall(self, kind: cython.int, first: Text, second: Text, found: cython.pointer[KnownPart]) -> Flag:
        """Find what was made of these texts before. If nothing was, the caller must `remember` what it makes."""
        self.stored.size = 0
        self.stored.put_byte(kind)
        self.stored.put_text(first)
        self.stored.put_text(second)
        number = self.seen.add(self.stored.since(0))
        if number >= self.known.size // cython.sizeof(KnownPart):
            return False
        found[0] = cast(cython.pointer[KnownPart], self.known.data)[number]
        return True

    @cfunc
    @nogil
    def remember(self, is_resource: Flag) -> KnownPart:
        packed = self.writer.finish()
        found = KnownPart(self.pool.add(packed), False)
        cursor = labels_in(packed)
        while take_label(address(cursor)):
            if is_resource:
                found.may_clash |= self.names.add(cursor.name) < self.view_names
            else:
                found.may_clash |= self.names.find(cursor.name) >= 0
        self.known.put(address(found), cython.sizeof(KnownPart))
        return found

    @cfunc
    @nogil
    def resource_of(self, run: Size, translated: Flag) -> KnownPart:
        """All resources come before any attributes."""
        found = declare(KnownPart)
        if self.recall(2 + translated, self.resources.text(run), self.nodes.text(run), address(found)):
            return found
        self.writer.add_resource(self.resources.text(run), self.nodes.text(run), translated)
        return self.remember(True)

    @cfunc
    @nogil
    def attributes_of(self, run: Size, translated: Flag) -> KnownPart:
        found = declare(KnownPart)
        attributes = self.attributes.text(run)
        if self.recall(translated, attributes, Text(attributes.start, 0), address(found)):
            return found
        self.writer.add_attributes(attributes, POINT_RANK, translated)
        return self.remember(False)

    @cfunc
    @nogil
    def whole_of(self, run: Size, translated: Flag, reserved: Size) -> Size:
        """Return one part for both the resource and the attributes, with none of the names of the part `reserved`."""
        self.writer.reserve(self.pool.parts.get(reserved))
        self.writer.add_resource(self.resources.text(run), self.nodes.text(run), translated)
        self.writer.add_attributes(self.attributes.text(run), POINT_RANK, translated)
        return self.pool.add(self.writer.finish())


@final
@cclass
class RunIndex:
    """It never changes, so threads may share it."""

    pool: LabelPool
    views: Buffer
    first_stretches: Buffer  # for each metric, counted from 1
    stretches: Buffer
    attributes: Buffer  # each run's part

    def __init__(
        self, labeller: RunLabeller, metrics: Indices, translated: Input, views: list[tuple[int, bytes, bytes]]
    ) -> None:
        """`metrics` numbers each run's, and `translated` has a flag for each metric.

        A view is a metric's number and its two forms of packed labels. A metric's last has every name that any has.
        """
        count = translated.shape[0]
        for run in range(metrics.shape[0]):
            if not 0 <= metrics[run] < count:
                raise IndexError("a run has no metric")
        self.pool = labeller.pool
        self.views = Buffer(len(views) * cython.sizeof(MetricView))
        reserved = zeroed(4 * count)
        for metric, labels, own_labels in views:
            if not 0 <= metric < count:
                raise IndexError("a view has no metric")
            part = labeller.add_view(Text(cast(bytes, labels), len(labels)))
            view = MetricView(metric, part, labeller.add_view(Text(cast(bytes, own_labels), len(own_labels))))
            self.views.put(address(view), cython.sizeof(MetricView))
            cast(p_uint, reserved.data)[view.metric] = part
        self.first_stretches = zeroed(4 * count)
        self.stretches = Buffer()
        self.attributes = zeroed(4 * metrics.shape[0])
        resources = zeroed(metrics.shape[0] * cython.sizeof(KnownPart))
        last_stretches = zeroed(4 * count)
        with nogil:
            self.label_resources(labeller, metrics, translated, cast(cython.pointer[KnownPart], resources.data))
            for run in range(metrics.shape[0]):
                number = metrics[run]
                resource = cast(cython.pointer[KnownPart], resources.data)[run]
                attributes = labeller.attributes_of(run, translated[number])
                if resource.may_clash or attributes.may_clash:
                    resource.part = 0
                    attributes.part = labeller.whole_of(run, translated[number], cast(p_uint, reserved.data)[number])
                cast(p_uint, self.attributes.data)[run] = attributes.part
                self.add_run(run, number, resource.part, cast(p_uint, last_stretches.data))
        labeller.check()
        self.stretches.check()

    @cfunc
    @nogil
    def label_resources(
        self, labeller: RunLabeller, metrics: Indices, translated: Input, found: cython.pointer[KnownPart]
    ) -> Void:
        for run in range(metrics.shape[0]):
            is_like_last: Flag = (
                run > 0
                and translated[metrics[run]] == translated[metrics[run - 1]]
                and labeller.resources.same_in(run, run - 1)
                and labeller.nodes.same_in(run, run - 1)
            )
            found[run] = found[run - 1] if is_like_last else labeller.resource_of(run, translated[metrics[run]])

    @cfunc
    @inline
    @nogil
    def stretch(self, number: Size) -> cython.pointer[RunStretch]:
        return cast(cython.pointer[RunStretch], self.stretches.data) + number - 1

    @cfunc
    @nogil
    def add_run(self, run: Size, metric: Size, resource: U32, last_stretches: p_uint) -> Void:
        last = last_stretches[metric]
        if last and self.stretch(last).end == run and self.stretch(last).resource == resource:
            self.stretch(last).end += 1
            return
        stretch = RunStretch(run, run + 1, resource, 0)
        self.stretches.put(address(stretch), cython.sizeof(RunStretch))
        if self.stretches.overflowed:
            return
        number = self.stretches.size // cython.sizeof(RunStretch)
        last_stretches[metric] = number
        if last:
            self.stretch(last).next = number
        else:
            cast(p_uint, self.first_stretches.data)[metric] = number

    def size(self) -> int:
        """Return the bytes that it holds."""
        parts = self.pool.parts
        pool = parts.texts.size + parts.extents.size + parts.slots.size + self.pool.keys.size
        return pool + self.views.size + self.first_stretches.size + self.stretches.size + self.attributes.size

    def contents(self) -> list[Filled]:
        """Return all that it holds, by which to know an equal one."""
        parts = self.pool.parts
        return [parts.texts, parts.extents, self.views, self.first_stretches, self.stretches, self.attributes]

    def select(self, matchers: LabelMatchers, patterns: dict[int, Any]) -> tuple[Filled, Filled]:
        """Return the run of each match, in 64 bits, and the matches.

        A view goes by the metric's own name only if a matcher asks for a name that the other is not.
        """
        matchers.turn_to(self.pool, patterns)
        runs = Buffer(1024)
        matches = Buffer(2048)
        views = cast(cython.pointer[MetricView], self.views.data)
        with nogil:
            for number in range(self.views.size // cython.sizeof(MetricView)):
                labels = views[number].labels
                if matchers.verdict(labels) & MISSED_VERDICT:
                    labels = views[number].own_labels
                if not matchers.verdict(labels) & FAILED_VERDICT:
                    self.select_view(matchers, number, labels, runs, matches)
        return runs, matches

    @cfunc
    @nogil
    def select_view(self, matchers: LabelMatchers, view: Size, labels: U32, runs: Buffer, matches: Buffer) -> Void:
        found = declare(RunMatch)
        found.view = view
        found.parts[0] = labels
        attributes = cast(p_uint, self.attributes.data)
        number = cast(p_uint, self.first_stretches.data)[cast(cython.pointer[MetricView], self.views.data)[view].metric]
        while number:
            stretch = self.stretch(number)
            number = stretch.next
            verdicts: U64 = matchers.verdict(labels) | matchers.verdict(stretch.resource)
            if verdicts & FAILED_VERDICT:
                continue
            found.parts[1] = stretch.resource
            for run in range(stretch.first, stretch.end):
                if matchers.accepts(verdicts | matchers.verdict(attributes[run])):
                    found.parts[2] = attributes[run]
                    runs.put_u64(run)
                    matches.put(address(found), cython.sizeof(RunMatch))

    @cfunc
    def count_matches(self, matches: Input) -> object:
        """Return how many there are. Raise unless they could be this index's."""
        count = matches.shape[0] // cython.sizeof(RunMatch)
        found = cast(RunMatchRef, text_of(matches).start)
        highest: U32 = 0
        for place in range(count):
            highest = max(highest, found[place].parts[0], found[place].parts[1], found[place].parts[2])
        if highest >= self.pool.parts.count:
            raise IndexError("a match is of another index")
        return count

    def values_of(self, name: Input) -> Column:
        """Return a label's value in each part."""
        values = Column(self.pool.parts.count)
        with nogil:
            for part in range(values.rows):
                cursor = self.pool.labels(part)
                while take_label(address(cursor)):
                    if same_text(cursor.name, text_of(name)):
                        values.start(part)
                        values.data.put_text(cursor.value)
        return values

    def labels_of(self, matches: Input) -> Column:
        """Return the packed labels of each match."""
        labels = Column(self.count_matches(matches))
        found = cast(RunMatchRef, text_of(matches).start)
        with nogil:
            for place in range(labels.rows):
                labels.start(place)
                put_match_labels(labels.data, self.pool, found + place)
        return labels

    def list_texts(self, matches: Input, name: bytes | None) -> list[bytes]:
        """Return the distinct values that a label has in these matches, or without one, the names of their labels."""
        count: Size = self.count_matches(matches)
        found = cast(RunMatchRef, text_of(matches).start)
        lists_names: Flag = name is None
        wanted = Text(cython.NULL, 0) if name is None else Text(cast(bytes, name), len(name))
        is_used = zeroed(self.pool.parts.count)
        texts = Interner()
        with nogil:
            for place in range(count):
                for side in range(3):
                    is_used.data[found[place].parts[side]] = True
            for part in range(self.pool.parts.count):
                cursor = self.pool.labels(part)
                while is_used.data[part] and take_label(address(cursor)):
                    if lists_names:
                        texts.add(cursor.name)
                    elif same_text(cursor.name, wanted):
                        texts.add(cursor.value)
        texts.texts.check()
        return texts.to_list()
