import { go, link } from "../lib/address.js";
import { call, useAnswer } from "../lib/api.js";
import { both, term } from "../lib/filter.js";
import { bytes, compact, duration, perSecond, percent, seconds, visible } from "../lib/format.js";
import { loadLines } from "../lib/series.js";
import { html, useState } from "../lib/ui.js";
import { Chart } from "../parts/chart.js";
import { Evidence, Problem, Warnings } from "../parts/evidence.js";
import { Nothing } from "../parts/nothing.js";
import { SearchBox, filterOf } from "../parts/search-box.js";
import { TimePicker } from "../parts/time-picker.js";

const NAMES_SHOWN_MAX = 500, DEFAULT_GROUPS_MAX = 2;
const ofValue = (...names) => Object.fromEntries(names.map((name) => [name, `${name}(value)`]));
const MEASURES = { rate: { rate: "rate" }, quantiles: ofValue("p50", "p95", "p99") };
const PLAIN = ["avg", "max", "min", "last"];
const FORMATS = new Map(Object.entries({ By: bytes, s: seconds, ms: duration }));

/** The first is the default. */
function measuresFor({ kind, monotonic, temporality }) {
  if (kind.endsWith("histogram")) return ["quantiles", "p50", "p95", "p99", "avg", "rate"];
  if (kind === "summary") return ["rate", "avg", "quantiles"];
  const plain = [...PLAIN, temporality === "delta" ? "sum" : "total"];
  return monotonic ? ["rate", ...plain] : [...plain, "quantiles"];
}

function formatFor({ name, unit, count }, measure) {
  const format = FORMATS.get(unit) ?? (unit === "1" && name.endsWith("utilization") ? percent : compact);
  return measure === "rate" ? perSecond(count === undefined ? format : compact) : format;
}

export function Metrics({ view, window }) {
  const scope = { signal: "metrics", ...window.request };
  const names = useAnswer((signal) => call("aggregate", { ...scope, by: ["name"] }, signal), [window]);
  const [wanted, setWanted] = useState("");
  const all = names.answer?.rows.map((row) => row.group.name ?? "").sort() ?? [];
  const found = all.filter((name) => name.toLowerCase().includes(wanted.toLowerCase()));
  const name = view.name ?? all[0];
  const choice = (one) => html`<a ...${link({ name: one, measure: "", by: "" })} aria-current=${one === name}>${visible(one)}</a>`;
  return html`<main class="metrics">
    <nav class="names" aria-label="Metrics">
      <input type="search" placeholder="Find a metric" aria-label="Find a metric" onInput=${(event) => setWanted(event.target.value)} />
      <div>
        ${found.slice(0, NAMES_SHOWN_MAX).map(choice)}
        ${found.length > NAMES_SHOWN_MAX && html`<p class="muted">and ${found.length - NAMES_SHOWN_MAX} more</p>`}
      </div>
    </nav>
    <section>
      <div class="toolbar">
        <${SearchBox} view=${view} scope=${{ ...scope, filter: name && term("name", name) }} placeholder="node=web-1" />
        <${TimePicker} view=${view} window=${window} retained=${names.answer?.evidence.retained} />
      </div>
      <${Problem} error=${names.error} />
      ${name !== undefined
        ? html`<${Metric} key=${name} ...${{ view, window, name, scope }} />`
        : names.answer && html`<${Evidence} evidence=${names.answer.evidence} />
            <${Nothing} signal="metrics" evidence=${names.answer.evidence} window=${window} />`}
    </section>
  </main>`;
}

function Metric({ view, window, name, scope }) {
  const filter = term("name", name);
  const { answer, error } = useAnswer(
    (signal) => Promise.all([call("query", { ...scope, filter, limit: 1 }, signal), call("fields", { ...scope, filter }, signal)]),
    [window],
  );
  if (!answer) return html`<${Problem} error=${error} />`;
  const [{ rows: [point], evidence }, fields] = answer;
  const own = fields.rows.filter((row) => row.place !== "built-in" && !row.name.includes(",")).map((row) => row.name);
  return html`
    <h1>${visible(name)} <small>${point && visible([point.monotonic ? "counter" : point.kind, point.unit].filter(Boolean).join(" · "))}</small></h1>
    ${point?.description && html`<p class="muted">${visible(point.description)}</p>`}
    ${point
      ? html`<${MetricChart} ...${{ view, window, point }} fields=${[...new Set(["node", "service", ...own])]} />`
      : html`<${Evidence} evidence=${evidence} /><${Nothing} signal="metrics" evidence=${evidence} window=${window} />`}`;
}

function MetricChart({ view, window, point, fields }) {
  const measures = measuresFor(point), measure = measures.includes(view.measure) ? view.measure : measures[0];
  // A mean over a metric's own attributes, such as the states of memory, seldom means anything.
  const usual = measures[0] === "avg" ? Object.keys(point.attributes).filter((key) => fields.includes(key)).slice(0, DEFAULT_GROUPS_MAX) : [];
  const by = view.by?.split(",").filter(Boolean) ?? usual;
  const group = (fields) => go({ name: point.name, by: fields.join() || "," });
  const request = { signal: "metrics", ...filterOf(view), filter: both(view.q, term("name", point.name)), by };
  const chart = useAnswer(
    (signal) => loadLines(request, MEASURES[measure] ?? ofValue(measure), window, signal),
    [window, view.anycase, measure, by.join()],
  );
  const inOneUnit = !(chart.answer?.units > 1);
  return html`
    <div class="buttons">
      <div class="joined" role="group" aria-label="Measure">
        ${measures.map((one) => html`<button aria-pressed=${one === measure} onClick=${() => go({ name: point.name, measure: one })}>${one}</button>`)}
      </div>
      <select aria-label="Group by" value="" onChange=${(event) => group([...by, event.target.value])}>
        <option value="">Group by…</option>
        ${fields.filter((field) => !by.includes(field)).map((field) => html`<option value=${field}>${visible(field)}</option>`)}
      </select>
      ${by.map((field) => html`<button class="chip" title="Stop grouping by this" onClick=${() => group(by.filter((other) => other !== field))}>${visible(field)} ✕</button>`)}
    </div>
    <${Problem} error=${chart.error} />
    <${Warnings} answer=${chart.answer} />
    ${!chart.error && html`
      <${Chart} key=${`${measure} ${inOneUnit}`} source=${chart} height=${380} format=${formatFor(inOneUnit ? point : { ...point, unit: "" }, measure)} />
      <${Evidence} evidence=${chart.answer?.evidence}>${chart.answer?.series.length === 0 && "No points match"}<//>`}`;
}
