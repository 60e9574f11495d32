"""Runs an Aggregate."""

import numpy as np

from ripstop.common.units import SECOND
from ripstop.otlp.arrays import Numbers
from ripstop.query.caller import Reservation
from ripstop.query.execute.aggregator import Aggregator, Grouped
from ripstop.query.execute.chunks import WindowChunks
from ripstop.query.execute.execution import Execution
from ripstop.query.execute.scanner import Scanner
from ripstop.query.execute.series import SeriesAggregator
from ripstop.query.output.groups import Figure, Groups, TooManyGroups
from ripstop.query.plan.nodes import Aggregate, Series


def run_aggregate(node: Aggregate, execution: Execution, memory: Reservation) -> Groups:
    """`memory` comes to cover the groups."""
    scanner = execution.scan(node.input.input if isinstance(node.input, Series) else node.input)
    field_for = scanner.selection.field
    is_rate = node.measure is not None and node.measure.function == "rate"
    measure = None if is_rate else node.measure  # a rate needs no state of single rows
    measured = field_for(measure.field) if measure else ""
    how = Grouped(tuple(map(field_for, node.by)), node.steps, measure, measured, node.groups_max)
    if isinstance(node.input, Series):
        aggregator: Aggregator = SeriesAggregator(how, memory, execution, scanner, node.input.lookback)
    else:
        aggregator = Aggregator(how, memory)
    try:
        _feed(aggregator, scanner, node, execution)
    except TooManyGroups:  # after which a smaller question may be asked
        memory.release()
        raise
    axes, counts = aggregator.finish()
    figures = aggregator.figures(len(counts))
    if is_rate and node.steps and not isinstance(node.input, Series):
        figures = _rows_per_second(counts, node.steps.length)
    steps = axes.pop(0) if node.steps else None
    return Groups(steps, dict(zip(node.by, axes, strict=True)), counts, figures)


def _feed(aggregator: Aggregator, scanner: Scanner, node: Aggregate, execution: Execution) -> None:
    if not node.budget:
        execution.executor.run(aggregator, scanner)
        return
    chunks = WindowChunks(scanner, execution, node.budget, node.newest_first, node.steps.length if node.steps else 0)
    for chunk in chunks:
        execution.executor.run(aggregator, chunk)
    if chunks.boundary:
        execution.end_page(scanner, chunks.boundary, node.newest_first)
        scanner.log.boundary = chunks.boundary


def _rows_per_second(counts: Numbers, step: int) -> dict[str, Figure]:
    everywhere = np.ones(len(counts), np.bool_)
    return {
        "value": Figure(counts * float(SECOND) / step, everywhere),
        "resets": Figure(np.zeros_like(counts), everywhere),
    }
