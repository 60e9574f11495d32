"""Reads from a query's syntax tree which columns and times it can need. In doubt, it needs all."""

import json
from collections.abc import Iterator
from typing import Any

import duckdb

from ripstop.common.units import SECOND, TIME_END

WHOLE_ROWS = {"STAR", "POSITIONAL_REFERENCE", "NATURAL", "SHOW_REF", "TABLE_FUNCTION", "PIVOT"}
STEADY_FUNCTIONS = {"+", "-", "now", "trunc", "to_seconds", "to_minutes", "to_hours", "to_days"}
LOWER = {"COMPARE_GREATERTHAN", "COMPARE_GREATERTHANOREQUALTO", "COMPARE_EQUAL"}
UPPER = {"COMPARE_LESSTHAN", "COMPARE_LESSTHANOREQUALTO", "COMPARE_EQUAL"}
Tree = dict[str, Any]


def _nodes(tree: Any) -> Iterator[Tree]:
    if isinstance(tree, dict):
        yield tree
    for child in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(child)


class Pushdown:
    def __init__(self, database: duckdb.DuckDBPyConnection, query: str) -> None:
        self._database = database
        self._tree = self._parse(query)
        self._tables = [node for node in _nodes(self._tree) if node.get("type") == "BASE_TABLE"]

    def _parse(self, query: str) -> Tree:
        tree: Tree = json.loads(self._database.execute("SELECT json_serialize_sql(?)", [query]).fetchall()[0][0])
        return tree

    def columns(self, names: list[str]) -> list[str]:
        nodes, text = list(_nodes(self._tree)), json.dumps(self._tree).lower()
        tables = {table[key].lower() for table in self._tables for key in ("table_name", "alias")}
        as_struct = any(node["column_names"][-1].lower() in tables for node in nodes if node.get("column_names"))
        renamed = any(node.get("column_name_alias") for node in nodes)
        if self._tree["error"] or as_struct or renamed or any(f'"{word.lower()}"' in text for word in WHOLE_ROWS):
            return names
        return [name for name in names if name == "time" or f'"{name}"' in text]

    def window(self) -> tuple[int, int]:
        """Only for a query of one table, by plain conditions on its time."""
        start, end = 0, TIME_END
        select = {} if self._tree["error"] else self._tree["statements"][0]["node"]
        indirect = any(node.get("type") == "TABLE_FUNCTION" or node.get("column_name_alias") for node in _nodes(select))
        if indirect or self._tables != [select.get("from_table")] or select["cte_map"]["map"] or select.get("sample"):
            return start, end
        where = select["where_clause"] or {}
        for condition in where["children"] if where.get("type") == "CONJUNCTION_AND" else [where]:
            column, kind = condition.get("left") or condition.get("input") or {}, condition.get("type")
            if (name := "".join(column.get("column_names", [])[-1:]).lower()) in ("time", "time_ns"):
                low = condition.get("right") if kind in LOWER else condition.get("lower")
                high = condition.get("right") if kind in UPPER else condition.get("upper")
                start = max(start, self._time_of(low, name, start + SECOND) - SECOND)
                end = min(end, self._time_of(high, name, end) + SECOND)  # `now()` will be a little later
        return min(start, TIME_END), max(0, end)

    def _time_of(self, expression: Tree | None, column: str, otherwise: int) -> int:
        parts = [node for node in _nodes(expression) if "class" in node]
        steady = (
            part["class"] in ("CONSTANT", "CAST", "TYPE") or part.get("function_name") in STEADY_FUNCTIONS
            for part in parts
        )
        if not parts or not all(steady):
            return otherwise
        tree = self._parse("SELECT 1")
        tree["statements"][0]["node"]["select_list"] = [expression]
        wanted = "epoch_ns(bound::TIMESTAMPTZ)" if column == "time" else "bound::BIGINT"
        try:
            select = self._database.execute("SELECT json_deserialize_sql(?)", [json.dumps(tree)]).fetchall()[0][0]
            found = self._database.execute(f"SELECT {wanted} FROM ({select}) AS t(bound)").fetchall()[0][0]
        except duckdb.Error:
            return otherwise
        return otherwise if found is None else int(found)
