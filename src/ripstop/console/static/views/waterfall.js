// One trace: its spans as a tree over time, their events, and the log lines that carry its id.

import { go, link } from "../lib/address.js";
import { call, useAnswer } from "../lib/api.js";
import { term } from "../lib/filter.js";
import { counted, duration, visible } from "../lib/format.js";
import { colourFor } from "../lib/theme.js";
import { nanosecondsOf, stamp, windowChanges } from "../lib/time.js";
import { html } from "../lib/ui.js";
import { Evidence, Problem, Warnings } from "../parts/evidence.js";
import { Fields, Panel } from "../parts/fields.js";
import { LogRow } from "../parts/log-row.js";
import { opening } from "../parts/row-list.js";

const BUILT_IN = ["name", "service", "node", "kind", "status", "status_message", "duration_ms", "span_id"];
const INDENT_MAX = 16, MARGIN_MS = 60_000;

/** Children follow their parents. Spans whose parents form a circle come last, but they do come. */
function inTreeOrder(spans) {
  const children = Map.groupBy(spans, (span) => (span.parent_missing ? null : span.parent_span_id));
  const waiting = [...(children.get(null) ?? []), ...spans].reverse().map((span) => [span, 0]), depths = new Map();
  while (waiting.length) {
    const [span, depth] = waiting.pop();
    if (depths.has(span)) continue;
    depths.set(span, depth);
    for (const child of (span.span_id && children.get(span.span_id)?.splice(0).reverse()) || []) waiting.push([child, depth + 1]);
  }
  return [...depths];
}

export function Waterfall({ view }) {
  const { answer, error } = useAnswer((signal) => call(`traces/${encodeURIComponent(view.trace)}`, {}, signal), []);
  const back = html`<a ...${link({ trace: "", span: "" })}>← Spans</a>`;
  if (!answer) return html`<main class="page">${back}<${Problem} error=${error} /></main>`;
  const { rows: spans, logs, evidence } = answer, first = spans[0] ?? logs[0];
  const sinceStart = (time) => Number(nanosecondsOf(time) - nanosecondsOf(first.time)) / 1e6;
  const length = spans.reduce((most, span) => Math.max(most, sinceStart(span.time) + span.duration_ms), 0);
  const share = (ms) => `${(100 * Math.min(length, Math.max(0, ms))) / (length || 1)}%`;
  const services = [...new Set(spans.map((span) => span.service))], tree = inTreeOrder(spans);
  const logsBySpan = Map.groupBy(logs, (row) => row.span_id), selected = spans.find((span) => span.span_id === view.span);
  const around = first && windowChanges(Date.parse(first.time) - MARGIN_MS, Date.parse(first.time) + length + MARGIN_MS);
  const logLine = (row) => html`<${LogRow} row=${row} open=${() => go({ view: "logs", q: term("trace_id", row.trace_id), row: row.id, ...around })} />`;
  const spanLine = ([span, depth]) => {
    const colour = `var(--${colourFor(services.indexOf(span.service))})`;
    const mark = ({ time, name }) => time && html`<b class="event" title=${name} style=${{ left: share(sinceStart(time)) }} />`;
    return html`<div ...${opening(() => go({ span: span.span_id }, "replace"), span === selected, `fall is-${span.status}`)}>
      <span class="label" style=${{ paddingLeft: `${14 * Math.min(depth, INDENT_MAX)}px` }}>
        <i class="swatch" style=${{ background: colour }} />${visible(span.name)} <small>${visible(span.service ?? "")}</small>
        ${span.parent_missing && html`<em class="tag gap">parent missing</em>`}
        ${span.status === "error" && html`<em class="tag unreadable">error</em>`}
      </span>
      <span class="track">
        <i style=${{ left: share(sinceStart(span.time)), width: share(span.duration_ms), background: colour }} />
        ${span.events.map(mark)}
      </span>
      <span class="took">${span.duration_ms !== null && duration(span.duration_ms)}</span>
    </div>`;
  };
  // A trace is looked for in all of time, but only what was unknown around it bears on it.
  const bears = (gap) => !around || ((gap.from ?? "") < around.to && (gap.to ?? "9") > around.from);
  const gaps = evidence.gaps.filter(bears), gap_count = evidence.gap_count - evidence.gaps.length + gaps.length;
  const silent = evidence.silent.filter((agent) => bears({ from: agent.since }));
  return html`<main class="searching">
    <div class="toolbar">
      ${back}
      <h1>${visible(tree[0]?.[0].name ?? "Trace")} <small>${visible(view.trace)}</small></h1>
    </div>
    <${Warnings} answer=${answer} />
    <${Evidence} evidence=${{ ...evidence, gaps, gap_count, silent }}>
      ${first && `${stamp(first.time)} · ${duration(length)} · ${counted(spans.length, "span")} · ${counted(services.length, "service")}`}
    <//>
    <div class="split">
      <div class="list">
        ${spans.length
          ? html`<div class="fall scale"><span /><span class="track">${[0, 1, 2, 3, 4].map((part) => html`<small>${duration((length * part) / 4)}</small>`)}</span></div>`
          : html`<div class="nothing"><h2>No span of this trace ${evidence.complete ? "is stored" : "could be read"}</h2></div>`}
        <div role="list" aria-label="Spans">${tree.map(spanLine)}</div>
        ${logs.length > 0 && html`<h3>Log lines of this trace</h3><div role="list" aria-label="Log lines">${logs.map(logLine)}</div>`}
      </div>
      ${selected && html`<${SpanPanel} span=${selected} sinceStart=${sinceStart} lines=${logsBySpan.get(view.span)?.map(logLine)} />`}
    </div>
  </main>`;
}

function SpanPanel({ span, sinceStart, lines }) {
  const event = (one) => html`<div class="event-details">
    <b>${visible(one.name ?? "")}</b> <small>${one.time && `at ${duration(sinceStart(one.time))}`}</small>
    ${Object.entries(one.attributes ?? {}).map(([key, value]) => html`<pre><small>${visible(key)}</small> ${visible(value)}</pre>`)}
  </div>`;
  const linked = ({ trace_id, span_id }) => html`<p><a ...${link({ trace: trace_id, span: span_id })}>${trace_id}</a></p>`;
  return html`<${Panel} title=${visible(span.name)} close=${() => go({ span: "" }, "replace")}>
    ${span.events.length > 0 && html`<h3>Events</h3>${span.events.map(event)}`}
    ${lines && html`<h3>Log lines</h3><div class="surroundings" role="list">${lines}</div>`}
    ${span.links.length > 0 && html`<h3>Links</h3>${span.links.map(linked)}`}
    <h3>Span</h3>
    <${Fields} row=${span} builtIn=${BUILT_IN} search=${(q) => go({ view: "traces", q })} />
  <//>`;
}
