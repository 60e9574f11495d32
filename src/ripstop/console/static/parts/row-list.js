// A long list of rows. Only the pages near the screen are in the document; the others keep just their height.

import { counted, duration, visible, whole } from "../lib/format.js";
import { moment } from "../lib/time.js";
import { html, useEffect, useLayoutEffect, useMemo, useNear, useRef } from "../lib/ui.js";

const LEAD_CHARACTERS_MAX = 160;

export function RowList({ pages, Row, selected, label, children }) {
  const list = useRef();
  useLayoutEffect(() => list.current.scrollTo(0, 0), [pages]);
  const page = (answer) => html`<${Page} key=${answer.rows[0].id} ...${{ answer, Row, selected }} />`;
  return html`<div class="list" role="list" aria-label=${label} ref=${list} onScroll=${() => pages.hold(list.current.scrollTop > 0)}>
    ${[...pages.newer, ...(pages.overrun ? [] : pages.older)].map(page)}
    ${pages.overrun ? html`<p class="end">Earlier rows have scrolled away. Leave the live tail to page through them.</p>` : html`<${End} pages=${pages}>${children}<//>`}
  </div>`;
}

function Page({ answer, Row, selected }) {
  const element = useRef(), near = useNear(element);
  const open = answer.rows.find((row) => row.id === selected);
  const rows = useMemo(
    () => near && answer.rows.map((row, place) => html`<${Row} row=${row} pieces=${answer.highlights[place]} selected=${row === open} />`),
    [answer, near, open],
  );
  return html`<div ref=${element} style=${{ height: near ? "" : `${element.current.getBoundingClientRect().height}px` }}>
    ${rows}
    ${near && answer.missed > 0 && html`<p class="end">${counted(answer.missed, "row")} came too fast to show</p>`}
  </div>`;
}

function End({ pages, children }) {
  const element = useRef(), near = useNear(element);
  useEffect(() => void pages.want(near), [pages, near]);
  const finished = pages.next === null;
  return html`<div ref=${element}>
    ${finished && !pages.count ? children : html`<p class="end">${finished ? "No more in this window" : pages.busy ? "Searching…" : ""}</p>`}
  </div>`;
}

/** Why the rows and their chart do not yet answer for the window, if they do not. */
export function unfinished(pages, chart) {
  if (pages.error || chart.error) return "Failed";
  if (pages.stopped || chart.stopped) return "Stopped";
  return (chart.loading || isSearching(pages)) && "Searching";
}

const isSearching = (pages) => pages.busy && (!pages.first || pages.slow);

export function Progress({ pages, chart, window, noun }) {
  const stop = () => {
    if (pages.busy) pages.stop();
    chart.stop();
  };
  const counts = chart.answer, underWay = pages.next && (pages.stopped || pages.slow);
  const reached = underWay ? Date.parse(pages.reached) : counts?.uncountedBefore;
  return html`
    ${reached
      ? html`<span>${whole(underWay ? pages.count : counts.total)} found back to ${moment(reached)}${underWay && `, in ${counted(pages.examined, "row")}`}</span>
          <progress value=${(window.end - reached) / (window.end - window.start)} />`
      : counts && html`<span>${!counts.evidence.complete && "At least "}${counted(counts.total, noun)} in ${duration(counts.elapsedMs)}</span>`}
    ${unfinished(pages, chart) === "Searching" && html`<button onClick=${stop}>Stop</button>`}
    ${pages.next !== null && (pages.stopped || (pages.error && pages.error.status !== 400)) && html`<button onClick=${() => pages.resume()}>Continue</button>`}
  `;
}

/** A text with its matches marked. A long lead is shortened, so that the first match is in sight. */
export function Marked({ value, pieces }) {
  if (!pieces?.length) return visible(value ?? "").slice(0, 2000);
  const [lead, ...rest] = pieces, half = LEAD_CHARACTERS_MAX / 2;
  const start = lead.length > LEAD_CHARACTERS_MAX + 20 ? `${lead.slice(0, half)} … ${lead.slice(-half)}` : lead;
  return [visible(start), ...rest.map((piece, place) => (place % 2 ? visible(piece) : html`<mark>${visible(piece)}</mark>`))];
}

/** The properties of a row that opens on a click, though not on the one that ends a selection of its text. */
export const opening = (open, selected, kind = "") => ({
  class: `row ${kind} ${selected ? "selected" : ""}`,
  role: "listitem",
  tabindex: 0,
  onClick: (event) => (!event.isTrusted || getSelection().isCollapsed) && open(),
});
