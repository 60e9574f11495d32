// One line, opened: all of its text, its fields, and the lines around it.

import { ask, currentView, go, link } from "../lib/address.js";
import { call, useAnswer } from "../lib/api.js";
import { visible } from "../lib/format.js";
import { stamp } from "../lib/time.js";
import { html, useLayoutEffect, useRef } from "../lib/ui.js";
import { Evidence, Problem } from "../parts/evidence.js";
import { Fields, Panel } from "../parts/fields.js";
import { LogRow } from "../parts/log-row.js";

const BUILT_IN = ["level", "service", "node", "trace_id", "span_id", "event_name"];
const AROUND = 10, AROUND_MAX = 1000;

/** Back closes the panel, however many lines have been opened in it. */
export const openLine = (row) => go({ row: row.id }, currentView().row ? "replace" : "push");

export function LogPanel({ view, known }) {
  const around = Math.min(Math.abs(parseInt(view.around)) || 0, AROUND_MAX);
  const { answer, error } = useAnswer(
    async (signal) => (known && !around ? null : call("context", { id: view.row, before: around, after: around }, signal)),
    [around],
  );
  const kept = useRef();
  const row = (kept.current ??= known ?? answer?.rows.find((one) => one.id === view.row));
  const tab = (name, lines) => html`<button aria-pressed=${!lines === !around} onClick=${() => go({ around: lines }, "replace")}>${name}</button>`;
  return html`<${Panel} title=${row ? stamp(row.time) + row.time.slice(23, 29) : "Log line"} close=${() => go({ row: "", around: "" })}>
    <${Problem} error=${error} />
    ${row && html`
      <pre class="whole-body">${visible(row.body ?? "", 2)}</pre>
      <div class="buttons">
        <div class="joined">${tab("Fields", "")}${tab("Surrounding lines", AROUND)}</div>
        ${row.trace_id && html`<a class="button" ...${link({ view: "traces", trace: row.trace_id, span: row.span_id })}>Open the trace</a>`}
      </div>
      ${!around && html`<${Fields} row=${row} builtIn=${BUILT_IN} filter=${view.q} search=${(q) => ask({ q })} />`}`}
    ${answer && (around > 0 || !row) && html`<${Surroundings} answer=${answer} id=${view.row} around=${around} />`}
  <//>`;
}

function Surroundings({ answer, id, around }) {
  const element = useRef();
  useLayoutEffect(() => void element.current.querySelector(".selected")?.scrollIntoView({ block: "center" }), [answer]);
  const line = (row) => html`<${LogRow} row=${row} selected=${row.id === id} open=${() => openLine(row)} />`;
  return html`<div class="surroundings" ref=${element}>
    <${Evidence} evidence=${answer.evidence}>
      ${around < AROUND_MAX && html`<button onClick=${() => go({ around: 5 * around }, "replace")}>More lines</button>`}
    <//>
    <div role="list" aria-label="Surrounding lines">${answer.rows.map(line)}</div>
    ${answer.nearby?.length > 0 && html`<h3>Elsewhere on this node, just before</h3><div role="list">${answer.nearby.map(line)}</div>`}
  </div>`;
}
