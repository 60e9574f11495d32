"""Puts encoded rows together with their evidence."""

from typing import Any

from msgspec import Raw

from ripstop.protocol.answer import Answer
from ripstop.query.execute.run import PlanResult
from ripstop.query.plan.explain import describe


def answer_of(result: PlanResult[Any], rows: list[Raw] | None = None, *others: PlanResult[Any]) -> Answer:
    """Return an answer with the evidence of a result, and of any others that its rows draw on."""
    answer = Answer(rows or [], None, result.evidence(), [], result.stats())
    for other in others:
        answer.evidence.absorb(other.evidence())
    if result.is_explained:
        answer.explain = result.fates()
        answer.plan = describe(result.plan)
    return answer


def note_omission(answer: Answer, warning: str) -> None:
    """Say that something was left out, which makes the answer incomplete."""
    answer.warnings.append(warning)
    answer.evidence.complete = False
