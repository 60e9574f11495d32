"""The small tables of NumPy columns in which measures keep their state."""

import numpy as np

from ripstop.otlp.arrays import Numbers
from ripstop.query.fields.grouping import distinct_rows
from ripstop.query.output.groups import Figure

Frame = dict[str, Numbers]  # columns of equal length, one of which is "group"


def size_of(frame: Frame) -> int:
    return sum(column.nbytes for column in frame.values())


def concatenated(frames: list[Frame]) -> Frame:
    return {name: np.concatenate([frame[name] for frame in frames]) for name in frames[0]}


def taken(frame: Frame, rows: Numbers) -> Frame:
    """Return the rows at these places, or those that a mask flags."""
    return {name: column[rows] for name, column in frame.items()}


def summed(frame: Frame, *keys: str) -> Frame:
    """Add up the other columns of rows that agree on these."""
    firsts, places = distinct_rows(*(frame[key] for key in keys))
    return {
        name: column.take(firsts) if name in keys else np.bincount(places, column) for name, column in frame.items()
    }


def figure_of(frames: list[Frame], name: str, groups: int) -> Figure:
    """Lay out one column by group. The frames have at most one row for each."""
    figure = Figure(np.zeros(groups), np.zeros(groups, np.bool_))
    for frame in frames:
        figure.numbers[frame["group"]] = frame[name]
        figure.present[frame["group"]] = True
    return figure
