// Turns aggregates into what a chart draws: one list of times, and a list of values for each group.

import { call } from "./api.js";
import { joinEvidence } from "./evidence.js";
import { visible } from "./format.js";
import { colourFor } from "./theme.js";
import { stepFor } from "./time.js";

const LINES_MAX = 20;

async function aggregate(request, window, step, signal) {
  const answer = await call("aggregate", { ...request, ...window.request, step: step.name }, signal);
  const first = Math.floor(window.start / step.ms);
  const times = Array.from({ length: Math.ceil(window.end / step.ms) - first }, (_, place) => (first + place) * step.ms);
  const groups = new Map();
  for (const row of answer.rows) {
    const label = Object.values(row.group).map((value) => (value === null ? "(none)" : visible(value))).join(", ");
    if (!groups.has(label)) groups.set(label, times.map(() => null));
    const value = request.measure ? row.value : row.count;
    // A string here is a NaN or an infinity.
    groups.get(label)[Math.round(Date.parse(row.time) / step.ms) - first] = typeof value === "number" ? value : null;
  }
  return { ...answer, times, groups };
}

/** Counts by one field, whose `values` are stacked in this order, each in the colour of its name. */
export async function loadBars(request, field, values, window, signal) {
  const step = stepFor(window);
  const { groups, ...answer } = await aggregate({ ...request, by: [field] }, window, step, signal);
  const series = values.filter((label) => groups.has(label)).map((label) => {
    const counts = groups.get(label);
    return { label, colour: label, values: counts, total: counts.reduce((sum, count) => sum + count, 0) };
  });
  return { ...answer, window, step, series, bars: true, total: series.reduce((sum, one) => sum + one.total, 0) };
}

/** `measures` maps a label to each. Of many groups, those with the highest peaks are kept. */
export async function loadLines(request, measures, window, signal, convert = (value) => value) {
  const step = stepFor(window, 1e3), names = Object.keys(measures);
  const answers = await Promise.all(names.map((name) => aggregate({ ...request, measure: measures[name] }, window, step, signal)));
  const lines = answers.flatMap(({ groups }, place) =>
    [...groups].map(([group, found]) => {
      const values = found.map((value) => (value === null ? null : convert(value)));
      const label = [group, (names.length > 1 || !group) && names[place]].filter(Boolean).join(", ");
      return { label, values, peak: Math.max(...values.filter((value) => value !== null)) };
    }),
  ).filter((line) => line.peak > -Infinity);
  const series = lines.sort((a, b) => b.peak - a.peak).slice(0, LINES_MAX)
    .sort((a, b) => a.label.localeCompare(b.label, "en", { numeric: true }))
    .map((line, place) => ({ ...line, colour: colourFor(place) }));
  const estimated = answers.some((answer) => answer.rows.some((row) => row.error));
  return { ...answers[0], evidence: joinEvidence(answers), window, step, series, estimated, omitted: lines.length - series.length };
}
