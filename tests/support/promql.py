"""Loads Prometheus's samples into a store, and asks it in PromQL. Times are seconds after START_S."""

from ripstop import kernels
from support.stores import ask, put
from testkit.remote_write import Series, encoded, histogram

START_S = 1_700_006_400  # midnight in UTC, on Wednesday 15 November 2023
MINUTE = 60


def load(store, name, values, every=MINUTE, **labels):
    """Write one series. None is no sample, and a dict the arguments of a native histogram."""
    write(store, [series_of(name, values, every, **labels)])


def series_of(name, values, every=MINUTE, **labels):
    timed = [(round(1000 * (START_S + step * every)), value) for step, value in enumerate(values) if value is not None]
    floats = [(ms, value) for ms, value in timed if not isinstance(value, dict)]
    histograms = [histogram(ms, **value) for ms, value in timed if isinstance(value, dict)]
    return Series(dict(sorted({"__name__": name, **labels}.items())), floats, histograms)


def write(store, all_series):
    writer = kernels.SampleWriter(64, 2**26)
    kernels.read_remote_write(encoded(1, all_series), 1, writer)
    put(store, bytes(writer.finish()), "metrics")


def answer(store, query, at, start=None, step=MINUTE):
    times = {"end": round((START_S + at) * 1000) * 10**6}
    if start is not None:
        times |= {"start": (START_S + start) * 10**9, "step": str(step)}
    return ask(store, "promql", query=query, **times)


def name_of(row):
    """Return a series' labels in short, such as `up a=1 b=2`."""
    return " ".join(value if name == "__name__" else f"{name}={value}" for name, value in row["metric"].items())


def instant(store, query, at):
    """Return each series' number or histogram, by its labels, in the answer's order."""
    rows = answer(store, query, at)["rows"]
    return {name_of(row): float(row["value"][1]) if "value" in row else row["histogram"][1] for row in rows}


def only(store, query, at):
    (value,) = instant(store, query, at).values()
    return value


def steps(store, query, start, end, step=MINUTE):
    """Return each series' numbers by their times."""
    rows = answer(store, query, end, start, step)["rows"]
    return {name_of(row): {time - START_S: float(text) for time, text in row["values"]} for row in rows}
