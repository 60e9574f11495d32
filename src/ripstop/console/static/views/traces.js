import { ask, go } from "../lib/address.js";
import { useAnswer } from "../lib/api.js";
import { joinEvidence } from "../lib/evidence.js";
import { both, term } from "../lib/filter.js";
import { duration, visible } from "../lib/format.js";
import { usePages } from "../lib/pages.js";
import { loadBars, loadLines } from "../lib/series.js";
import { html } from "../lib/ui.js";
import { Chart } from "../parts/chart.js";
import { Evidence, Problem, Warnings } from "../parts/evidence.js";
import { Time } from "../parts/log-row.js";
import { Nothing } from "../parts/nothing.js";
import { Marked, Progress, RowList, opening, unfinished } from "../parts/row-list.js";
import { SearchBox, filterOf } from "../parts/search-box.js";
import { TimePicker } from "../parts/time-picker.js";
import { Waterfall } from "./waterfall.js";

const QUANTILES = { p50: "p50(duration_ms)", p95: "p95(duration_ms)" };
const TRACE_ID = /^\s*([0-9a-f]{32})\s*$/i;

export const Traces = ({ view, window }) =>
  view.trace ? html`<${Waterfall} key=${view.trace} view=${view} />` : html`<${Spans} view=${view} window=${window} />`;

function Spans({ view, window }) {
  const pasted = TRACE_ID.exec(view.q ?? "")?.[1];
  const filter = both(pasted ? term("trace_id", pasted) : view.q, view.roots && "NOT parent_span_id=*");
  const scope = { signal: "spans", ...window.request }, request = { ...scope, ...filterOf(view), filter };
  const keys = [window, view.anycase, view.roots];
  const pages = usePages(request, keys);
  const chart = useAnswer((signal, show) => loadBars(request, "status", ["error", "ok", "unset"], window, signal, show), keys);
  const durations = useAnswer((signal) => loadLines(request, QUANTILES, window, signal), keys);
  const charts = { ...chart, stop: () => (chart.stop(), durations.stop()) };
  const evidence = joinEvidence([chart.answer, durations.answer, pages]);
  return html`<main class="searching">
    <div class="toolbar">
      <${SearchBox} view=${view} scope=${scope} invalid=${pages.error?.status === 400} placeholder="status=error  duration_ms>500  or a trace id" />
      <${TimePicker} view=${view} window=${window} retained=${evidence?.retained} />
      <button aria-pressed=${Boolean(view.roots)} title="Only the span that starts each trace" onClick=${() => go({ roots: view.roots ? "" : "1" })}>Roots only</button>
    </div>
    <${Problem} error=${pages.error ?? chart.error} />
    <${Warnings} answer=${pages.first} />
    ${pasted && html`<p class="buttons"><button onClick=${() => go({ trace: pasted })}>Open this trace, whenever it was</button></p>`}
    ${pages.error?.status !== 400 && html`
      <div class="pair">
        <${Chart} source=${chart} height=${130} pick=${(status) => ask({ q: both(view.q, term("status", status)) })} />
        <${Chart} source=${durations} height=${130} format=${duration} />
      </div>
      <${Evidence} evidence=${evidence} unfinished=${unfinished(pages, chart)}>
        <${Progress} pages=${pages} chart=${charts} window=${window} noun="span" />
      <//>`}
    <div class="split">
      <${RowList} pages=${pages} Row=${SpanRow} label="Spans">
        ${evidence && html`<${Nothing} signal="spans" evidence=${evidence} window=${window} />`}
      <//>
    </div>
  </main>`;
}

/** Its bar is on a logarithmic scale, from a millisecond to ten seconds, so that pages need not agree on one. */
const SpanRow = ({ row, pieces }) => html`<div ...${opening(() => go({ trace: row.trace_id, span: row.span_id }), false, `span is-${row.status}`)}>
  <${Time} time=${row.time} />
  <span class="level">${row.status === "unset" ? "" : row.status}</span>
  <span class="origin">${visible(row.service ?? "")} <small>${visible(row.node)}</small></span>
  <span class="body"><${Marked} value=${row.name} pieces=${pieces} /></span>
  <span class="took">${row.duration_ms !== null && duration(row.duration_ms)}</span>
  <span class="gauge"><i style=${{ width: `${Math.min(100, 25 * Math.log10(1 + Math.max(0, row.duration_ms)))}%` }} /></span>
</div>`;
