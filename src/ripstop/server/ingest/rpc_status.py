"""An error as OTLP senders expect it: a google.rpc.Status, with the time to wait if they should try again."""

from google.protobuf.duration_pb2 import Duration
from google.rpc import code_pb2, error_details_pb2, status_pb2

from ripstop.errors import RipstopError, Unavailable
from ripstop.limits import RETRY_AFTER_S

RETRY_INFO = error_details_pb2.RetryInfo(retry_delay=Duration(seconds=RETRY_AFTER_S))
CODES = {
    401: code_pb2.UNAUTHENTICATED,
    403: code_pb2.PERMISSION_DENIED,
    409: code_pb2.FAILED_PRECONDITION,
    500: code_pb2.INTERNAL,
    503: code_pb2.UNAVAILABLE,
}


def status_of_error(error: RipstopError) -> status_pb2.Status:
    status = status_pb2.Status(code=CODES.get(error.status, code_pb2.INVALID_ARGUMENT), message=str(error))
    if isinstance(error, Unavailable):
        status.details.add().Pack(RETRY_INFO)
    return status
