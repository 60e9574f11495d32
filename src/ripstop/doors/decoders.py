"""The table of decoders: one for each format in which a door takes requests."""

from collections.abc import Callable
from dataclasses import dataclass

from ripstop import kernels
from ripstop.otlp.batch import Signal, Validate

Convert = Callable[[Signal, bytes, int], bytes]


@dataclass(frozen=True, slots=True)
class Decoder:
    """How to make OTLP protobuf of a body in one format, and how much memory that takes."""

    # Given the signal, the body and the most bytes that it may make. It raises BadInput or TooLarge.
    to_otlp: Convert | None = None
    # The most bytes that `to_otlp` holds for each byte of the body, counting the copy that it returns.
    growth: int = 0
    # Whether the format is always inside a snappy block, whatever the headers say.
    snappy: bool = False
    validate: Validate = kernels.Validator


def _of_logs(convert: Callable[[bytes, int], bytes]) -> Convert:
    return lambda _signal, body, size_max: convert(body, size_max)


OTLP_PROTOBUF = Decoder(validate=kernels.validate_sent)
OTLP_JSON = Decoder(kernels.protobuf_of_json, growth=3)
# An empty entry of two bytes becomes a record of 17.
LOKI_PROTOBUF = Decoder(_of_logs(kernels.otlp_of_loki_protobuf), growth=20, snappy=True)
LOKI_JSON = Decoder(_of_logs(kernels.otlp_of_loki_json), growth=20)
