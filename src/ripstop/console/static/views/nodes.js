import { link } from "../lib/address.js";
import { call, now, useAnswer } from "../lib/api.js";
import { gapTimes, joinEvidence } from "../lib/evidence.js";
import { both, term } from "../lib/filter.js";
import { bytes, compact, counted, duration, perSecond, percent, visible } from "../lib/format.js";
import { loadLines } from "../lib/series.js";
import { html, useState } from "../lib/ui.js";
import { Chart } from "../parts/chart.js";
import { Evidence, Problem } from "../parts/evidence.js";
import { TimePicker } from "../parts/time-picker.js";

const REFRESH_MS = 5000, NODES_SHOWN_MAX = 200, SKEW_WORTH_NOTING_MS = 1000;
// `parts` is what the lines stand for once one node is chosen.
const CHARTS = [
  { title: "CPU busy", filter: "name=system.cpu.utilization cpu.mode=idle", measure: "avg(value)", format: percent, convert: (idle) => 1 - idle },
  { title: "Load, over a minute", filter: "name=system.cpu.load_average.1m", measure: "avg(value)", format: compact },
  { title: "Memory used", filter: "name=system.memory.usage system.memory.state=used", measure: "avg(value)", format: bytes },
  { title: "Filesystems, fullest", filter: "name=system.filesystem.utilization", measure: "max(value)", format: percent, parts: "system.filesystem.mountpoint" },
  { title: "Disk", filter: "name=system.disk.io", measure: "rate", format: perSecond(bytes), parts: "disk.io.direction" },
  { title: "Network", filter: "name=system.network.io", measure: "rate", format: perSecond(bytes), parts: "network.io.direction" },
];

const ago = (time) => (time ? `${duration(Math.max(1, Math.round((now() - Date.parse(time)) / 1e3)) * 1e3)} ago` : "none");

export function Nodes({ view, window }) {
  const [wanted, setWanted] = useState("");
  const filter = view.node && term("node", view.node);
  const nodes = useAnswer((signal) => call("nodes", {}, signal), [], REFRESH_MS);
  const counts = useAnswer(
    (abort) => Promise.all(["metrics", "logs"].map((signal) => call("aggregate", { signal, filter, ...window.request }, abort))),
    [window, filter],
  );
  const evidence = joinEvidence(counts.answer ?? []), gaps = Map.groupBy(evidence?.gaps ?? [], (gap) => gap.node);
  const all = nodes.answer?.rows ?? [];
  const silent = new Set(nodes.answer?.silent.map((agent) => agent.node));
  const isSilent = (one) => silent.has(one.node);
  const found = all.filter(({ node }) => (view.node ? node === view.node : node.toLowerCase().includes(wanted.toLowerCase())))
    .sort((a, b) => isSilent(b) - isSilent(a) || a.node.localeCompare(b.node, "en", { numeric: true }));
  const line = (one) => html`<tr>
    <th><a ...${link({ node: one.node })}>${visible(one.node)}</a></th>
    <td>${isSilent(one) ? html`<b class="verdict unreadable">Silent</b>` : one.tracked
      ? html`<b class="verdict ok">Reporting</b>`
      : html`<b class="verdict waiting" title="It has no agent, so what it loses cannot be seen">No agent</b>`}</td>
    <td>${ago(one.received)}</td>
    <td>${ago(one.newest)}</td>
    <td class=${one.tracked && Math.abs(one.skew_ms) > SKEW_WORTH_NOTING_MS ? "gap" : ""}>${one.skew_ms > 0 && "+"}${duration(one.skew_ms)}</td>
    <td class="gap">${gaps.get(one.node)?.slice(0, view.node ? undefined : 2).map((gap) => html`<div>${gapTimes(gap)}: ${visible(gap.reason)}</div>`)}
      ${!view.node && gaps.get(one.node)?.length > 2 && html`<a ...${link({ node: one.node })}>and more</a>`}</td>
    <td><a ...${link({ view: "logs", q: term("node", one.node) })}>Logs</a></td>
  </tr>`;
  return html`<main class="page">
    <div class="toolbar">
      ${view.node
        ? html`<a ...${link({ node: "" })}>← All nodes</a><h1>${visible(view.node)}</h1>`
        : html`<input type="search" placeholder="Find a node" aria-label="Find a node" value=${wanted} onInput=${(event) => setWanted(event.target.value)} />`}
      <${TimePicker} view=${view} window=${window} retained=${evidence?.retained} />
    </div>
    <${Problem} error=${nodes.error ?? counts.error} />
    <${Evidence} evidence=${evidence} unfinished=${counts.error && "Failed"}>
      ${counted(all.length, "node")}, ${silent.size} silent${found.length > NODES_SHOWN_MAX && `; ${NODES_SHOWN_MAX} are listed`}
    <//>
    <div class="card scrolls"><table class="grid">
      <thead><tr><th>Node</th><th>State</th><th>Last heard</th><th>Newest row</th><th>Clock skew</th><th>Gaps in this window</th><th /></tr></thead>
      <tbody>${found.slice(0, NODES_SHOWN_MAX).map(line)}</tbody>
    </table></div>
    <div class="cards">${CHARTS.map((chart) => html`<${HostChart} ...${chart} node=${filter} window=${window} />`)}</div>
  </main>`;
}

function HostChart({ title, filter, measure, format, convert, parts, node, window }) {
  const request = { signal: "metrics", filter: both(filter, node), by: [(node && parts) || "node"] };
  const chart = useAnswer((signal) => loadLines(request, { [title]: measure }, window, signal, convert), [window, node]);
  return html`<section class="card"><h2>${title}</h2><${Chart} source=${chart} format=${format} height=${150} /></section>`;
}
