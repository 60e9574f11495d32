"""Fuzzes one target under libFuzzer: `python -m lab.fuzz.worker TARGET CORPUS [libFuzzer's flags]`."""

import sys
from functools import partial
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["ripstop"]):
    from lab.fuzz import targets
    from lab.fuzz.seeds import seeds

name, corpus = sys.argv[1], Path(sys.argv[2])
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(seeds()[name]):
    (corpus / f"seed-{number}").write_bytes(seed)
atheris.Setup([sys.argv[0], *sys.argv[2:]], partial(targets.attempt, getattr(targets, name)))
atheris.Fuzz()
