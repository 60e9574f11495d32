"""Tells, on standard error, whatever about an answer a reader must know."""

from collections.abc import Iterable, Iterator

import typer
from msgspec import Raw

from ripstop.answer import Answer
from ripstop.cli.terminal import INCOMPLETE, complain


class Caveats:
    """Gathers them from pages as they pass. On leaving a `with` block it prints each once, and sets the exit status."""

    def __init__(self) -> None:
        self._notes: dict[str, None] = {}
        self._complete = True

    def rows_of(self, pages: Iterable[Answer]) -> Iterator[list[Raw]]:
        for page in pages:
            evidence = page.evidence
            notes = [f"warning: {warning}" for warning in page.warnings]
            notes += (
                f"incomplete: {it.source}{_between(it.start, it.end)}: {it.reason}" for it in evidence.unavailable
            )
            notes += (
                f"gap: {gap.node or 'any node'}{_between(gap.start, gap.end)}: {gap.reason}" for gap in evidence.gaps
            )
            self._notes |= dict.fromkeys(notes)
            self._complete &= not evidence.unavailable
            yield page.rows

    def __enter__(self) -> "Caveats":
        return self

    def __exit__(self, error: object, *_: object) -> None:
        for note in self._notes:
            complain(note)
        if error is None and not self._complete:
            raise typer.Exit(INCOMPLETE)


def _between(start: str | None, end: str | None) -> str:
    return f" ({start} to {end})" if start and end else ""
