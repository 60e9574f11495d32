// Chooses the window.

import { ask, go } from "../lib/address.js";
import { now } from "../lib/api.js";
import { DEFAULT_FROM, between, fromStamp, inUtc, isRelative, stamp, windowChanges } from "../lib/time.js";
import { html, useState } from "../lib/ui.js";
import { Menu } from "./menu.js";

const PRESETS = new Map(Object.entries({
  "-5m": "5 minutes", "-15m": "15 minutes", "-1h": "hour", "-6h": "6 hours", "-24h": "24 hours", "-7d": "7 days", "-30d": "30 days",
}));

export const everythingIn = ({ from, to }) => windowChanges(Date.parse(from), Date.parse(to) + 1);

export function TimePicker({ view, window, retained }) {
  const { from = DEFAULT_FROM, to } = window.misread ? {} : view;
  const label = isRelative(from) && !to ? `Last ${PRESETS.get(from) ?? from.slice(1)}` : between(window.start, window.end);
  const length = window.end - window.start, end = Math.max(window.end, Math.min(now(), window.end + length / 2));
  const content = (close) => {
    const choose = (changes) => {
      close();
      ask(changes);
    };
    return html`
      <div class="choices">
        ${[...PRESETS].map(([from, name]) => html`<button class="quiet" onClick=${() => choose({ from, to: "" })}>Last ${name}</button>`)}
        ${retained?.from && html`<button class="quiet" onClick=${() => choose(everythingIn(retained))}>All that is stored</button>`}
      </div>
      <${Exact} window=${window} choose=${choose} />`;
  };
  return html`<div class="joined">
    <${Menu} name="Choose the time" label=${window.misread ? `${label} (the address's times make no window)` : label} content=${content} />
    <button title="Zoom out" aria-label="Zoom out" onClick=${() => go(windowChanges(Math.max(0, end - 2 * length), end))}>−</button>
    <button title="Refresh" aria-label="Refresh" onClick=${() => ask()}>↻</button>
  </div>`;
}

function Exact({ window, choose }) {
  const [backwards, setBackwards] = useState(false);
  const onSubmit = (event) => {
    event.preventDefault();
    const [start, end] = [...new FormData(event.target).values()].map(fromStamp);
    if (start < end) choose(windowChanges(start, end));
    else setBackwards(true);
  };
  const field = (name, time) => html`<label>${name}
    <input name=${name} type="datetime-local" step="1" required defaultValue=${stamp(time).slice(0, 19).replace(" ", "T")} />
  </label>`;
  return html`<form class="exact" onSubmit=${onSubmit}>
    ${field("From", window.start)}${field("To", window.end)}
    <p class=${backwards ? "warning" : "muted"}>${backwards ? "It must end after it starts." : inUtc() ? "In UTC" : "In local time"}</p>
    <button class="primary">Apply</button>
  </form>`;
}
