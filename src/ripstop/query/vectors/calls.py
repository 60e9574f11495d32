"""The functions that need all of their input's series at once."""

import numpy as np

from ripstop.otlp.arrays import Numbers
from ripstop.query.vectors.annotations import Annotations
from ripstop.query.vectors.distributions import read_distributions
from ripstop.query.vectors.labels import LabelSets
from ripstop.query.vectors.matrix import Matrix, merged, one_series
from ripstop.query.vectors.relabel import label_join, label_replace


def called(
    function: str, matrix: Matrix, parameters: list[Numbers], texts: tuple[str, ...], annotations: Annotations
) -> Matrix:
    """The texts of `absent` are its result's labels: names and values by turns."""
    match function:
        case "vector":
            return matrix._replace(is_scalar=False)
        case "scalar":
            totals = np.where(matrix.present, matrix.values, 0).sum(axis=0)
            return one_series(np.where(matrix.present.sum(axis=0) == 1, totals, np.nan), is_scalar=True)
        case "absent":
            labels = LabelSets.of([dict(zip(texts[::2], texts[1::2], strict=True))])
            return Matrix(labels, np.ones((1, matrix.steps)), matrix.occupied.sum(axis=0, keepdims=True) == 0)
        case "sort" | "sort_desc":  # NaN is last either way
            if matrix.steps > 1:
                annotations.warn(f"{function} is ineffective for range queries, whose results are ordered by labels")
            keys = matrix.values[:, 0] if function == "sort" else -matrix.values[:, 0]
            return matrix._replace(histograms=None).take(keys.argsort(kind="stable"))
        case "label_replace":
            return merged(matrix._replace(labels=label_replace(matrix.labels, *texts)))
        case "label_join":
            return merged(matrix._replace(labels=label_join(matrix.labels, *texts)))
        case _:
            return read_distributions(matrix, np.stack(parameters), annotations)
