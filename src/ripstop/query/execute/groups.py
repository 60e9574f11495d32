"""Runs an Aggregate."""

import numpy as np

from ripstop.common.units import SECOND
from ripstop.otlp.arrays import Numbers
from ripstop.otlp.batch import Signal
from ripstop.query.caller import Reservation
from ripstop.query.execute.aggregator import Aggregator, Grouped
from ripstop.query.execute.chunks import WindowChunks
from ripstop.query.execute.execution import Execution
from ripstop.query.execute.scanner import Scanner
from ripstop.query.execute.series_figures import MEASURES_OF_SERIES_ALONE, SeriesFigures
from ripstop.query.output.groups import Figure, Groups, TooManyGroups
from ripstop.query.plan.nodes import Aggregate, Measure, Series
from ripstop.query.plan.rewrite import Selection

METRICS_CHUNK_SCALE = 4  # their row groups overlap in time, so every chunk visits several


def run_aggregate(node: Aggregate, execution: Execution, memory: Reservation) -> Groups:
    """`memory` comes to cover the groups."""
    series = node.input if isinstance(node.input, Series) else None
    scanner = execution.scan(node.input.input if isinstance(node.input, Series) else node.input)
    how = _grouped(node, scanner.selection)
    aggregator = Aggregator(how, memory)
    try:
        _feed(aggregator, scanner, node, execution)
        if series and node.measure:
            figures = SeriesFigures(aggregator, how, scanner, series.lookback).of(node.measure)
        else:
            figures = aggregator.figures()
    except TooManyGroups:  # after which a smaller question may be asked
        memory.release()
        raise
    axes, counts = aggregator.finish()
    if node.measure == Measure("rate") and node.steps and not series:
        figures = _rows_per_second(counts, node.steps.length)
    steps = axes.pop(0) if node.steps else None
    return Groups(steps, dict(zip(node.by, axes, strict=True)), counts, figures)


def _grouped(node: Aggregate, selection: Selection) -> Grouped:
    measure = node.measure
    if measure and measure.function in MEASURES_OF_SERIES_ALONE:  # which need no state of single rows
        measure = None
    return Grouped(
        tuple(map(selection.field, node.by)),
        node.steps,
        measure,
        selection.field(measure.field) if measure else "",
        node.groups_max,
        by_labels=selection.signal == Signal.metrics,
        closes_steps=not isinstance(node.input, Series),
    )


def _feed(aggregator: Aggregator, scanner: Scanner, node: Aggregate, execution: Execution) -> None:
    if not node.budget:
        execution.executor.run(aggregator, scanner)
        return
    step = node.steps.length if node.steps else 0
    scale = METRICS_CHUNK_SCALE if scanner.selection.signal == Signal.metrics else 1
    chunks = WindowChunks(scanner, execution, node.budget, node.newest_first, step, scale)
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
