"""The labels of one series or exemplar, and how they are written as OTLP's attributes."""

import cython
from cython import cast, cclass, cfunc, declare, final, inline, nogil
from cython.cimports.libc.stdlib import qsort
from cython.cimports.libc.string import memcmp

from ripstop import limits
from ripstop.kernels.base.buffer import Buffer, ascii_text
from ripstop.kernels.base.hashing import same_text
from ripstop.kernels.base.types import Code, Flag, Label, LabelRef, Size, Text, Void
from ripstop.kernels.base.utf8 import is_utf8
from ripstop.kernels.otlp.log_writer import put_text_attribute

LABELS_BYTES_MAX = declare(Size, limits.LABELS_BYTES_MAX)
LABEL_OVERHEAD = declare(Code, 16)  # the most that tags and lengths add to a label


@cfunc
@inline
@nogil
def compare_names(left: Text, right: Text) -> Size:
    """Order two names, neither of them empty, by their bytes."""
    if left.start[0] != right.start[0]:
        return cast(Size, left.start[0]) - right.start[0]
    return memcmp(left.start, right.start, min(left.size, right.size)) or left.size - right.size


@cfunc
@nogil
def compare_labels(left: cython.p_const_void, right: cython.p_const_void) -> cython.int:
    return compare_names(cast(LabelRef, left).name, cast(LabelRef, right).name)


@final
@cclass
class LabelSet:
    """Labels, which point at text that something else owns. Call `clear`, `add` for each, and then `settle`."""

    labels: Buffer  # only its room is used
    count: Size
    size: Size  # as attributes, at most
    fault: cython.p_const_char  # why they are not valid, or NULL

    def __init__(self) -> None:
        self.labels = Buffer(1024)

    @cfunc
    @inline
    @nogil
    def clear(self) -> Void:
        self.count = 0
        self.size = 0
        self.fault = cython.NULL

    @cfunc
    @inline
    @nogil
    def get(self, place: Size) -> LabelRef:
        return cast(LabelRef, self.labels.data) + place

    @cfunc
    @inline
    @nogil
    def add(self, name: Text, value: Text) -> Void:
        """Add a label, unless its value is empty: to Prometheus, that is no label."""
        if not value.size:
            return
        if not name.size:
            self.fault = b"a label has no name"
        elif not (is_utf8(name) and is_utf8(value)):
            self.fault = b"a label is not UTF-8"
        else:
            self.add_valid(name, value)

    @cfunc
    @inline
    @nogil
    def add_valid(self, name: Text, value: Text) -> Void:
        """Add a label whose name and value are known to be UTF-8, and not empty."""
        self.size += name.size + value.size + LABEL_OVERHEAD
        if self.size > LABELS_BYTES_MAX or not self.labels.room((self.count + 1) * cython.sizeof(Label)):
            self.fault = b"its labels are too large"
        else:
            self.get(self.count)[0] = Label(name, value)
            self.count += 1

    @cfunc
    @inline
    @nogil
    def settle(self) -> Flag:
        """Sort the labels by name, and return whether they are valid."""
        if not self.names_ascend():
            qsort(self.labels.data, self.count, cython.sizeof(Label), compare_labels)
            if not self.names_ascend():
                self.fault = b"it has a label twice"
        return self.fault == cython.NULL

    @cfunc
    @inline
    @nogil
    def names_ascend(self) -> Flag:
        for place in range(1, self.count):
            if compare_names(self.get(place - 1).name, self.get(place).name) >= 0:
                return False
        return True

    @cfunc
    @nogil
    def find(self, name: Text) -> LabelRef:
        """Return the label of this name, or NULL."""
        for place in range(self.count):
            if same_text(self.get(place).name, name):
                return self.get(place)
        return cython.NULL

    @cfunc
    @nogil
    def value_of(self, name: cython.p_const_char) -> Text:
        """Return a label's value, which is empty if there is no such label."""
        label: LabelRef = self.find(ascii_text(name))
        return label.value if label else ascii_text(b"")

    @cfunc
    @inline
    @nogil
    def put_attributes(self, out: Buffer, number: cython.int) -> Void:
        for place in range(self.count):
            put_text_attribute(out, number, self.get(place).name, self.get(place).value)
