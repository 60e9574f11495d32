// A chart over time, on which whatever is not known is shaded.

import { render } from "preact";
import { go } from "../lib/address.js";
import { unknownStretches } from "../lib/evidence.js";
import { compact, visible, whole } from "../lib/format.js";
import { colourOf } from "../lib/theme.js";
import { inUtc, moment, stamp, windowChanges } from "../lib/time.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/ui.js";

const DRAG_PIXELS_MIN = 4;
const swatch = (colour) => html`<i class="swatch" style=${{ background: `var(--${colour})` }} />`;

/** `source` is a `useAnswer` of something from lib/series.js. */
export function Chart({ source, height = 180, format = compact, pick, zooms = true }) {
  const { answer, error, stopped } = source;
  const note = error ? error.message.split("\n")[0] : stopped && "Stopped before it was counted";
  return html`<figure class="chart" aria-busy=${source.loading}>
    ${answer
      ? html`<${Plot} key=${answer.series.map((one) => one.label).join("\n")} data=${answer} ...${{ height, format, zooms }} />`
      : html`<div class="blank ${note ? "unknown" : ""}" style=${{ height: `${height}px` }}>${note || "Loading…"}</div>`}
    <figcaption>
      ${answer?.series.map(({ label, colour, total }) => pick
        ? html`<button class="quiet" title="Show only these" onClick=${() => pick(label)}>${swatch(colour)}${label} <b>${whole(total)}</b></button>`
        : html`<span>${swatch(colour)}${label}</span>`)}
      ${answer?.omitted > 0 && html`<span>and ${whole(answer.omitted)} lower ones</span>`}
      ${answer?.step && html`<span class="step">${[...(answer.notes ?? []), `per ${answer.step.name}`].join(", ")}</span>`}
    </figcaption>
  </figure>`;
}

function Plot({ data, height, format, zooms }) {
  const element = useRef(), plot = useRef(), shades = useRef(document.createElement("div")).current;
  const [cursor, setCursor] = useState(null);
  const latest = useRef();
  latest.current = data;
  const { start, end } = data.window;
  const stretches = (data.stretches ?? unknownStretches(data.evidence, data.uncountedBefore)).filter((one) => one.start < end && one.end > start);
  useLayoutEffect(() => {
    const chart = new uPlot(options(latest, element.current.clientWidth, height, format, zooms, setCursor), columns(data), element.current);
    const observer = new ResizeObserver(([{ contentRect }]) => chart.setSize({ width: Math.floor(contentRect.width), height }));
    observer.observe(element.current);
    chart.over.append(shades);
    plot.current = chart;
    return () => {
      observer.disconnect();
      chart.destroy();
    };
  }, []);
  useLayoutEffect(() => {
    const share = (time) => `${100 * Math.min(1, Math.max(0, (time - start) / (end - start)))}%`;
    const shade = (one) => html`<div class="shade ${one.kind}" role="img" aria-label=${one.label}
      style=${{ left: share(one.start), right: `calc(100% - ${share(one.end)})` }}><span>${visible(one.label)}</span></div>`;
    render(stretches.map(shade), shades);
    plot.current.setData(columns(data));
  }, [data]);
  return html`<div class="plot">
    <div ref=${element} style=${{ height: `${height}px` }} />
    ${cursor && html`<${Tip} ...${{ data, cursor, stretches, format: data.bars ? whole : format }} />`}
  </div>`;
}

function Tip({ data, cursor, stretches, format }) {
  const place = data.bars ? data.times.findLastIndex((time) => time <= cursor.time) : cursor.place;
  const found = data.series.filter((one) => one.values[place] != null);
  const side = cursor.left > cursor.width / 2 ? { right: `${cursor.width - cursor.left + 14}px` } : { left: `${cursor.left + 14}px` };
  const near = stretches.filter((one) => one.start - cursor.slack <= cursor.time && cursor.time <= one.end + cursor.slack);
  return html`<div class="tip" style=${side}>
    <b>${moment(data.times[place] ?? cursor.time)}</b>
    ${found.map((one) => html`<div>${swatch(one.colour)}<span>${one.label}</span><b>${one.lowerBounds?.[place] != null && "over "}${format(one.values[place])}</b></div>`)}
    ${near.slice(0, 5).map((one) => html`<p class=${one.kind}>${visible(one.label)}</p>`)}
  </div>`;
}

function columns({ times, series, bars, window }) {
  if (!bars) return [times.map((time) => Math.max(time, window.start)), ...series.map((one) => bridged(one.values))];
  let below = times.map(() => 0);
  return [times, ...series.map((one) => (below = below.map((sum, place) => sum + one.values[place]))).reverse()];
}

/** Steps may be shorter than the time between samples. uPlot draws across `undefined`, and breaks the line at `null`. */
function bridged(values) {
  const places = values.flatMap((value, place) => (value === null ? [] : [place]));
  const strides = places.slice(1).map((place, before) => place - places[before]);
  const usual = strides.toSorted((a, b) => a - b)[strides.length >> 1], result = [...values];
  strides.forEach((stride, before) => stride <= 2 * usual && result.fill(undefined, places[before] + 1, places[before + 1]));
  return result;
}

function options(latest, width, height, format, zooms, setCursor) {
  const { series, bars } = latest.current;
  const axis = { stroke: colourOf("muted"), font: "11px system-ui, sans-serif", grid: { stroke: colourOf("grid"), width: 1 }, ticks: { show: false } };
  const bar = ({ colour }) => ({ fill: colourOf(colour), width: 0, points: { show: false }, paths: uPlot.paths.bars({ align: 1, size: [0.86, Infinity] }) });
  const line = ({ colour }) => ({ stroke: colourOf(colour), width: 1.5, points: { show: false, size: 4, fill: colourOf(colour), filter: lonePoints } });
  const zoom = (chart) => {
    const { left, width } = chart.select;
    if (width >= DRAG_PIXELS_MIN) go(windowChanges(chart.posToVal(left, "x"), chart.posToVal(left + width, "x")));
  };
  const point = (chart) => {
    const { left, idx: place } = chart.cursor, time = chart.posToVal(left, "x");
    setCursor(left < 0 ? null : { place, time, slack: chart.posToVal(left + 3, "x") - time, left: left + chart.over.offsetLeft, width: chart.width });
  };
  return {
    width, height, ms: 1, padding: [8, 16, 0, 0], legend: { show: false },
    ...(inUtc() && { tzDate: (time) => uPlot.tzDate(new Date(time), "Etc/UTC") }),
    cursor: { y: false, drag: { x: zooms, setScale: false }, ...(bars && { points: { show: false } }) },
    scales: {
      x: { range: () => [latest.current.window.start, latest.current.window.end] },
      y: { range: (_, low, high) => [Math.min(0, low), 1.08 * Math.max(0, high) || 1] },
    },
    axes: [
      { ...axis, size: 24, space: 90, values: (_chart, times, _axis, _space, stride) => times.map((time) => tick(time, stride)) },
      { ...axis, size: 68, space: 28, incrs: strides(format, bars), values: (_, values) => values.map(format) },
    ],
    series: [{}, ...(bars ? series.map(bar).reverse() : series.map(line))],
    hooks: { setSelect: [zoom], setCursor: [point] },
  };
}

/** Sizes are round in powers of two, and counts are whole. */
function strides(format, bars) {
  const powers = (base, least, most) => Array.from({ length: most - least }, (_, place) => base ** (least + place));
  if (format(1024).includes("KiB")) return powers(2, 0, 60);
  return bars ? powers(10, 0, 16).flatMap((power) => [power, 2 * power, 5 * power]) : undefined;
}

function lonePoints(chart, place) {
  const drawn = chart.data[place].flatMap((value, at) => (value === undefined ? [] : [[value, at]]));
  return drawn.filter(([value], n) => value !== null && drawn[n - 1]?.[0] == null && drawn[n + 1]?.[0] == null).map(([, at]) => at);
}

function tick(time, stride) {
  const text = stamp(time);
  if (stride >= 864e5 || text.endsWith("00:00:00.000")) return text.slice(0, 10);
  return text.slice(11, stride >= 6e4 ? 16 : stride >= 1e3 ? 19 : 23);
}
