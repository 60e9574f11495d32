"""The C types of runs."""

import cython

from ripstop.kernels.base.types import I64, U32, U64, Extent

# A point's value has the bits of a double or of an integer.
Point = cython.struct(time=I64, batch=I64, index=I64, start=I64, value=U64)
PointRef = cython.typedef(cython.pointer[Point])

# Where in a point's record lie the eight bytes of each field that may change within a run, or 0.
Slots = cython.struct(
    time=cython.uint, start=cython.uint, value=cython.uint, value_kind=cython.uchar, plain=cython.uchar
)

# `record` lies in the builder's records, and its slots hold anything. `slots` has only those that may change.
Run = cython.struct(
    locality=U64, first_value=U64, last_value=U64, start=I64, record=Extent, slots=Slots, hash=U32, context=U32,
    first_index=U32, first_moment=U32, moment=U32, change=U32, successor=U32,
    count=cython.ushort, message=cython.ushort,
)  # fmt: skip
RunRef = cython.typedef(cython.pointer[Run])

# When a run's point came, and the moment before it. Runs whose points came together share a chain of these.
Moment = cython.struct(time=I64, start=I64, batch=I64, index_shift=cython.int, previous=U32)
MomentRef = cython.typedef(cython.pointer[Moment])

# A run's value from its point `place` on, and its change before that.
Change = cython.struct(value=U64, place=U32, previous=U32)
ChangeRef = cython.typedef(cython.pointer[Change])

# A resource, a scope and a metric, in the builder's contexts.
PointContext = cython.struct(extents=Extent[3])
PointContextRef = cython.typedef(cython.pointer[PointContext])
