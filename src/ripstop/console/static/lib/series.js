// Turns aggregates into what a chart draws: one list of times, and a list of values for each group.

import { call } from "./api.js";
import { joinEvidence } from "./evidence.js";
import { visible } from "./format.js";
import { colourFor } from "./theme.js";
import { iso, stepFor } from "./time.js";

const LINES_MAX = 20;
const SLICE_MS = 400, QUICK_MS = 4; // after a quick slice, the rest is too near to be worth a picture

const timesIn = ({ start, end }, { ms }) =>
  Array.from({ length: Math.ceil(end / ms) - Math.floor(start / ms) }, (_, place) => (Math.floor(start / ms) + place) * ms);

const labelOf = (row) => Object.values(row.group).map((value) => (value === null ? "(none)" : visible(value))).join(", ");

/** A step that is partial would show as a dip, so it is left out unless its line has nothing else. */
function reported(rows) {
  const drawn = new Set(rows.filter((row) => !row.partial && row.value !== null).map(labelOf));
  return rows.filter((row) => !(row.partial && drawn.has(labelOf(row))));
}

/** Adds the rows of one aggregate to `groups`, which holds a value for each of `times`. */
function gather(groups, rows, times, step) {
  for (const row of rows) {
    const label = labelOf(row);
    if (!groups.has(label)) groups.set(label, times.map(() => null));
    const value = "value" in row ? row.value : row.count;
    // A string here is a NaN or an infinity.
    groups.get(label)[Math.round((Date.parse(row.time) - times[0]) / step.ms)] = typeof value === "number" ? value : null;
  }
  return groups;
}

/**
 * Counts by one field, whose `values` are stacked in this order, each in the colour of its name.
 * It counts from the newest, in slices that each take a moment, and passes on what it has after each.
 */
export async function loadBars(request, field, values, window, signal, show = () => {}) {
  const step = stepFor(window), times = timesIn(window, step), groups = new Map();
  let left = times.length, steps = Math.ceil(left / 16), elapsedMs = 0, evidence;
  for (;;) {
    const to = times[left] ?? window.end, from = Math.max(window.start, times[(left = Math.max(0, left - steps))]);
    const answer = await call("aggregate", { ...request, by: [field], step: step.name, from: iso(from), to: iso(to) }, signal);
    gather(groups, answer.rows, times, step);
    evidence = joinEvidence([{ evidence }, answer]);
    elapsedMs += answer.stats.elapsed_ms;
    steps = Math.ceil(steps * Math.min(16, SLICE_MS / answer.stats.elapsed_ms));
    const series = values.filter((label) => groups.has(label)).map((label) => {
      const counts = [...groups.get(label)];
      return { label, colour: label, values: counts, total: counts.reduce((sum, count) => sum + count, 0) };
    });
    const total = series.reduce((sum, one) => sum + one.total, 0);
    const bars = { bars: true, window, step, times, series, total, evidence, elapsedMs, uncountedBefore: left ? from : null };
    if (!left) return bars;
    if (answer.stats.elapsed_ms > QUICK_MS) show(bars);
  }
}

/** `measures` maps a label to each. Of many groups, those with the highest peaks are kept. */
export async function loadLines(request, measures, window, signal, convert = (value) => value) {
  const step = stepFor(window, 1e3), times = timesIn(window, step), names = Object.keys(measures);
  const ask = (name) => call("aggregate", { ...request, ...window.request, step: step.name, measure: measures[name] }, signal);
  const answers = await Promise.all(names.map(ask));
  const lines = answers.flatMap(({ rows }, place) => {
    const lowerBounds = gather(new Map(), rows.filter((row) => "over" in row && row.error === "Infinity"), times, step);
    return [...gather(new Map(), reported(rows), times, step)].map(([group, found]) => {
      const values = found.map((value) => (value === null ? null : convert(value)));
      const label = [group, (names.length > 1 || !group) && names[place]].filter(Boolean).join(", ");
      return { label, values, lowerBounds: lowerBounds.get(group), peak: Math.max(...values.filter((value) => value !== null)) };
    });
  }).filter((line) => line.peak > -Infinity);
  const series = lines.sort((a, b) => b.peak - a.peak).slice(0, LINES_MAX)
    .sort((a, b) => a.label.localeCompare(b.label, "en", { numeric: true }))
    .map((line, place) => ({ ...line, colour: colourFor(place) }));
  const rows = answers.flatMap((answer) => answer.rows);
  const notes = [
    rows.some((row) => row.error) && "estimated",
    series.some((line) => line.lowerBounds) && "some over the last bucket",
    rows.some((row) => row.partial) && "still being reported",
  ].filter(Boolean);
  const units = new Set(rows.map((row) => row.group.unit)).size;
  return { ...answers[0], evidence: joinEvidence(answers), window, step, times, series, notes, units, omitted: lines.length - series.length };
}
