"""The manual's links lead somewhere, its examples parse, and its reference is current."""

import re
import runpy
import shlex
import time
import tomllib

import pytest
import typer

from ripstop.alerts.files import BadRules, RuleReader
from ripstop.cli import app
from ripstop.common.typed_times import parse_ends
from ripstop.errors import BadInput
from ripstop.loki.expressions import expression_of
from ripstop.otlp.batch import Signal
from ripstop.promql.parser import query_of
from ripstop.protocol.searches import search_request
from ripstop.query.filter.parser import parse_filter
from ripstop.query.filter.reading import require_sure
from ripstop.query.native.measures import parse_measure
from ripstop.sql.tables import schema_of
from ripstop.store.retention_rules import Rule
from ripstop.traceql.pipelines import parse_search
from support.manual import DOCS, PAGES, ROOT, anchors, blocks, code_spans, column, links, session, shell_commands

RIPSTOP = typer.main.get_command(app)
PLACEHOLDER = re.compile(r"[A-Z_]+|.*(…|\.\.\.).*")
# Code in a sentence or a table that has a range, or a selector of labels or spans.
QUERY = re.compile(r".*\[\d+[smhd]\].*|[\w(]*\{ ?[\w.]+ ?[=!>]~? ?[^{}]+\}.*")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@each_page
def test_links_lead_to_files_and_headings_that_exist(page):
    broken = []
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = (page.parent / path).resolve() if path else page
        if "://" not in link and not (target.exists() and (not anchor or anchor in anchors(target))):
            broken.append(link)
    assert broken == []


def test_the_index_lists_every_page():
    assert {page.name for page in DOCS.glob("*.md")} - set(links(DOCS / "README.md")) == {"README.md"}


def test_the_page_of_commands_is_what_make_docs_writes():
    assert (DOCS / "commands.md").read_text() == runpy.run_path(str(DOCS / "generate_commands.py"))["page"]()


def test_the_chart_is_what_make_docs_draws():
    assert (DOCS / "performance.svg").read_text() == runpy.run_path(str(DOCS / "generate_chart.py"))["chart"]()


@pytest.mark.parametrize("signal", Signal)
def test_the_schema_has_every_column(signal):
    assert set(schema_of(signal).names) <= set(column(DOCS / "schema.md", "Column"))


@each_page
def test_the_commands_in_blocks_parse(page, tmp_path):
    for block in blocks(page, "sh", "console"):
        for script, _ in session(block):
            for program, *arguments in shell_commands(script):
                if program == "ripstop":
                    check_command(arguments, tmp_path)


@each_page
def test_the_commands_in_sentences_and_tables_have_only_known_flags(page):
    for code in code_spans(page):
        if code.startswith("ripstop ") and not code.startswith("ripstop COMMAND"):
            command, arguments = command_of(code.split()[1:])
            flags = {flag for parameter in command.params for flag in parameter.opts + parameter.secondary_opts}
            assert set(re.findall(r"(?<!\S)--[a-z-]+", " ".join(arguments))) <= flags | {"--help"}, code


@each_page
def test_queries_parse(page):
    for language, parse in (("promql", query_of), ("logql", expression_of), ("traceql", parse_search)):
        for block in blocks(page, language):
            for line in block.content.splitlines():
                parse(line)
    in_requests = [word for block in blocks(page, "sh") for words in shell_commands(block.content) for word in words]
    for code in code_spans(page) + in_requests:
        query = code.removeprefix("query=")
        if QUERY.fullmatch(query) and not query.startswith("ripstop "):
            assert any(parses(parse, query) for parse in (query_of, expression_of, parse_search)), query


@each_page
def test_rule_files_load(page):
    for block in blocks(page, "yaml"):
        if re.search(r"- (alert|record):", block.content):
            assert any(loads_as_rules(block.content, is_logql) for is_logql in (False, True)), block.content


@each_page
def test_settings_files_load(page, tmp_path):
    for block in blocks(page, "toml"):
        (tmp_path / "settings.toml").write_text(block.content)
        name = "agent" if "server" in tomllib.loads(block.content) else "serve"
        check_values(RIPSTOP.commands[name].make_context(name, ["--config", str(tmp_path / "settings.toml")]))


def test_the_tables_of_filters_and_times_hold_what_they_say():
    page = DOCS / "querying.md"
    sure = column(page, "Filter") + column(page, "The warning suggests")
    misleading = [filter for filter in column(page, "You wrote") if filter != "status=500"]  # only of spans
    times = column(page, "Time")
    assert sure and misleading and times
    for filter in sure:
        parse_filter(filter)
        require_sure(filter, Signal.logs)
    assert [filter for filter in misleading if parses(lambda it: require_sure(it, Signal.logs), filter)] == []
    for typed in times:
        parse_ends(typed, None, time.time_ns())


@pytest.mark.parametrize(
    "wrong",
    ["logs --since 1h", "logs '(timeout'", "promql 'rate(up)'", "traces '{ kind = }'", "count --measure 'p95('"],
)
def test_a_wrong_example_is_caught(wrong, tmp_path):
    with pytest.raises((BadInput, typer.TyperException)):
        check_command(shlex.split(wrong), tmp_path)


def command_of(arguments):
    """Return the command that the first words name, and the words that are left."""
    command = RIPSTOP
    while hasattr(command, "commands") and arguments and not arguments[0].startswith("-"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    return command, arguments


def check_command(arguments, tmp_path):
    command, arguments = command_of(arguments)
    if {"--help", "--version"} & set(arguments):
        return
    if "--config" in arguments:
        (tmp_path / "empty.toml").touch()
        arguments[arguments.index("--config") + 1] = str(tmp_path / "empty.toml")
    check_values(command.make_context(command.name, arguments))


def check_values(context):
    """Give each filter, query, measure and time to its own parser."""
    given = {name: value for name, value in context.params.items() if value and not PLACEHOLDER.fullmatch(str(value))}
    parse_ends(given.get("start"), given.get("end"), time.time_ns())
    search = search_request(" ".join(given.get("filter") or given.get("search") or ()))
    if "query" in search:
        parse_search(search["query"])
    else:
        parse_filter(search["filter"])
    if context.command.name == "promql":
        query_of(given["query"])
    for filter in [*given.get("drop", ()), given.get("within", "")]:
        parse_filter(filter)
    for measure in given.get("measure", ()):
        parse_measure(measure, parse_filter)
    for rule in given.get("retain", ()):
        Rule.parse(rule)


def parses(parse, text):
    try:
        parse(text)
    except BadInput:
        return False
    return True


def loads_as_rules(text, is_logql):
    reader = RuleReader()
    reader.add(text.encode(), "example", is_logql, may_be_bare=True)
    try:
        return bool(reader.finish())
    except BadRules:
        return False
