// One log line in a list.

import { visible } from "../lib/format.js";
import { stamp } from "../lib/time.js";
import { html } from "../lib/ui.js";
import { Marked, opening } from "./row-list.js";

export function Time({ time }) {
  const text = stamp(time);
  return html`<time datetime=${time} title=${time}><span class="date">${text.slice(0, 11)}</span>${text.slice(11)}</time>`;
}

export const LogRow = ({ row, pieces, selected, open }) => html`<div ...${opening(open, selected, `log is-${row.level}`)}>
  <${Time} time=${row.time} />
  <span class="level">${row.level === "unknown" ? "" : row.level}</span>
  <span class="origin" title=${`${row.service} on ${row.node}`}>${visible(row.service ?? "")} <small>${visible(row.node)}</small></span>
  <span class="body"><${Marked} value=${row.body} pieces=${pieces} /></span>
</div>`;
