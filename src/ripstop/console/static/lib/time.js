// Windows of time, in milliseconds, and how times are written.

import { now } from "./api.js";

const UNITS = { s: 1e3, m: 6e4, h: 36e5, d: 864e5, w: 6048e5 };
const STEPS = "0.001s 0.01s 0.05s 0.2s 1s 2s 5s 10s 30s 1m 2m 5m 10m 30m 1h 2h 6h 12h 1d 2d 7d 30d 365d 3650d".split(" ");
const STEPS_SHOWN_MAX = 150;
export const DEFAULT_FROM = "-1h";

const lengthOf = (text) => parseFloat(text) * UNITS[text.at(-1)];
export const isRelative = (text) => /^-\d{1,6}[smhdw]$/.test(text);
export const iso = (ms) => new Date(ms).toISOString();

export function resolveWindow({ from = DEFAULT_FROM, to }) {
  const present = Math.ceil(now() / 1e3 + 0.25) * 1e3;
  const [start, end] = [from, to ?? "-0s"].map((at) => (isRelative(at) ? present + lengthOf(at) : Date.parse(at)));
  if (!(start < end)) return { ...resolveWindow({}), misread: true };
  return { start, end, request: { from: iso(start), to: iso(end) } };
}

export const windowChanges = (start, end) => ({ from: iso(Math.floor(start)), to: iso(Math.ceil(end)), live: "" });

export function stepFor({ start, end }, leastMs = 0) {
  const name = STEPS.find((step) => lengthOf(step) >= Math.max(leastMs, (end - start) / STEPS_SHOWN_MAX)) ?? STEPS.at(-1);
  return { name, ms: lengthOf(name) };
}

export const inUtc = () => /[?&]zone=/.test(location.search);

/** As 2027-01-02 10:00:00.123, in the reader's zone. */
export function stamp(time) {
  const date = new Date(time);
  return iso(date - (inUtc() ? 0 : date.getTimezoneOffset() * UNITS.m)).slice(0, 23).replace("T", " ");
}

export const fromStamp = (text) => Date.parse(text + (inUtc() ? "Z" : ""));

/** To the second, and without the date if that is today's. */
export function moment(time) {
  const text = stamp(time).slice(0, 19);
  return text.startsWith(stamp(now()).slice(0, 10)) ? text.slice(11) : text;
}

export const between = (start, end) => `${start ? moment(start) : "an unknown time"} – ${end ? moment(end) : "an unknown time"}`;

export const nanosecondsOf = (time) => BigInt(Date.parse(time)) * 1_000_000n + BigInt(time.slice(23, 29));
