"""The recipes whose tools are here do what their page says."""

import re
import shutil
from pathlib import Path

import duckdb

from support.stores import put
from testkit.messages import log_request

RECIPES = (Path(__file__).parents[1] / "docs" / "recipes.md").read_text()


def test_duckdb_counts_each_sealed_row_once_while_a_segment_is_being_written(store):
    put(store, log_request("one", "two"))
    store.seal()
    [segment] = (store.folder / "segments").iterdir()
    shutil.copytree(segment, segment.with_suffix(".draft"))
    [query] = re.findall(r"```sql\n(.*?)```", RECIPES, re.DOTALL)
    [(service, _, count)] = duckdb.sql(query.replace("/var/lib/ripstop", str(store.folder))).fetchall()
    assert (service, count) == ("api", 2)
