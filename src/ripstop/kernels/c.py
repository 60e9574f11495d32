"""The C types that kernels share."""

import cython

Size = cython.typedef(cython.Py_ssize_t)
Flag = cython.typedef(cython.bint)
Void = cython.typedef(cython.void)
U8 = cython.typedef(cython.uchar)
U32 = cython.typedef(cython.uint)
U64 = cython.typedef(cython.ulonglong)
I64 = cython.typedef(cython.longlong)
F64 = cython.typedef(cython.double)
Code = cython.typedef(cython.const[cython.int])
Bytes = cython.typedef(cython.p_const_uchar)
Input = cython.typedef(cython.const[cython.uchar][::1])
Output = cython.typedef(cython.uchar[::1])
Indices = cython.typedef(cython.const[cython.longlong][::1])
Filled = cython.typedef(object)  # a Buffer that is handed to Python, which reads it as it would bytes

Text = cython.struct(start=Bytes, size=Size)

# A place in protobuf or JSON. After a step, `start` to `at` is the payload of the field or token just passed.
Cursor = cython.struct(
    at=Bytes, limit=Bytes, tag=Bytes, start=Bytes, value=U64, number=cython.int, kind=cython.int, padded=Flag
)
CursorRef = cython.typedef(cython.pointer[Cursor])

# One field of one message in the schema. Members of a oneof share their `bit`.
Rule = cython.struct(
    type=cython.int, wire=cython.int, child=cython.int, role=cython.int, repeated=Flag, bit=U32, name=Text
)
RuleRef = cython.typedef(cython.pointer[Rule])

# A stretch of a file or buffer.
Extent = cython.struct(offset=U32, size=U32)
ExtentRef = cython.typedef(cython.pointer[Extent])

# One record: its key, its place among its neighbours, and where it and its contexts lie.
Entry = cython.struct(time=I64, batch=I64, cluster=U64, index=U32, message=U32, record=Extent, contexts=Extent[3])

# What a node has sent: its newest time, and the receive time and newest time of its last Batch.
Sighting = cython.struct(newest=I64, received=I64, latest=I64)

# A row that may be in an answer: its key, and where it lies.
Candidate = cython.struct(time=I64, batch=I64, index=I64, source=I64, row=I64)
