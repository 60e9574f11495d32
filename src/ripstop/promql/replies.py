"""The envelope of Prometheus's answers."""

from typing import Any, Literal

from msgspec import UNSET, Raw, Struct, UnsetType, field

from ripstop.errors import RipstopError, Timeout
from ripstop.protocol.answer import Answer, Evidence

TRUNCATED = "results truncated due to limit"
ERROR_TYPES = {400: "bad_data", 404: "not_found", 422: "execution", 500: "internal", 503: "unavailable"}


class Result(Struct):
    kind: str = field(name="resultType")
    result: Raw


class Reply(Struct, omit_defaults=True):
    """Grafana shows `warnings` on the panel, so they repeat in words what `evidence` has to say."""

    status: Literal["success"]
    data: Any
    warnings: list[str] = []
    infos: list[str] = []
    evidence: Evidence | UnsetType = UNSET


class Failure(Struct):
    status: Literal["error"]
    kind: str = field(name="errorType")
    error: str


def success(data: object, answer: Answer, infos: list[str] | None = None) -> Reply:
    caveats = dict.fromkeys(caveat.removeprefix("warning: ") for caveat in answer.caveats())
    return Reply("success", data, list(caveats), infos or [], answer.evidence)


def failure(error: RipstopError) -> Failure:
    kind = "timeout" if isinstance(error, Timeout) else ERROR_TYPES.get(error.status, error.code)
    return Failure("error", kind, str(error))
