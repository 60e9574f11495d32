// How the server itself is doing.

import { call, now, useAnswer } from "../lib/api.js";
import { bytes, compact, counted, perSecond, seconds, visible, whole } from "../lib/format.js";
import { colourFor } from "../lib/theme.js";
import { html } from "../lib/ui.js";
import { Chart } from "../parts/chart.js";
import { Problem } from "../parts/evidence.js";

const REFRESH_MS = 2000, SHOWN_MS_MIN = 120_000;
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

function chartOf(samples, lines) {
  const times = samples.map((sample) => Date.parse(sample.time)), end = now(), first = times[0] ?? end;
  return {
    times,
    window: { start: Math.min(first, end - SHOWN_MS_MIN), end },
    series: Object.entries(lines).map(([label, read], place) => ({ label, colour: colourFor(place), values: samples.map(read) })),
    stretches: [{ kind: "outside", label: "Before the server started", start: -Infinity, end: first }],
  };
}

export function Pipeline() {
  const { answer, error } = useAnswer((signal) => Promise.all([call("status", {}, signal), call("vitals", {}, signal)]), [], REFRESH_MS);
  if (!answer) return html`<main class="page"><${Problem} error=${error} /></main>`;
  const [{ memory, segments, journal, sealer, disk, intake, retention, losses, version, archive }, { rows: samples }] = answer;
  const recent = samples.slice(-5), mean = (name) => sum(recent.map((sample) => sample[name])) / (recent.length || 1);
  const slowest = Math.max(0, ...recent.map((sample) => sample.ack_slowest_s));
  const rejections = Object.entries(intake).filter(([name]) => name.startsWith("rejected_"));
  const holders = Object.keys(memory.held_bytes).sort(), unaccepted = losses.filter((loss) => !loss.accepted);
  const tile = (title, value, note) => html`<section class="card tile"><h2>${title}</h2><b>${value}</b><small>${note}</small></section>`;
  const chart = (title, format, lines) => html`<section class="card">
    <h2>${title}</h2><${Chart} source=${{ answer: chartOf(samples, lines) }} format=${format} height=${150} zooms=${false} />
  </section>`;
  const table = (title, rows) => html`<section class="card"><h2>${title}</h2>
    <table class="grid amounts"><tbody>${rows.map(([name, value]) => html`<tr><th>${name}</th><td>${value}</td></tr>`)}</tbody></table>
  </section>`;
  return html`<main class="page">
    <${Problem} error=${error} />
    <${Problem} error=${sealer.error && { message: `Sealing is failing: ${sealer.error}` }} />
    <${Problem} error=${archive?.error && { message: `Archiving waits: ${archive.error}` }} />
    ${unaccepted.map((loss) => html`<${Problem} error=${{ message: `${loss.source} is lost: ${loss.reason}` }} />`)}
    <div class="tiles">
      ${tile("Ingest", perSecond(compact)(mean("records_per_s")), `records; ${perSecond(bytes)(mean("bytes_per_s"))}`)}
      ${tile("Acknowledgement", slowest ? seconds(slowest) : "–", "the slowest in ten seconds")}
      ${tile("Backlog", bytes(sealer.backlog_bytes), "waiting to be sealed")}
      ${tile("Memory", bytes(sum(Object.values(memory.held_bytes))), `of a budget of ${bytes(memory.budget_bytes)}`)}
      ${tile("Disk", bytes(segments.bytes + journal.bytes), `${bytes(disk.free_bytes)} free`)}
      ${tile("Rejected", whole(sum(rejections.map(([, count]) => count))), "requests since the start")}
    </div>
    <div class="cards wide">
      ${chart("Ingest", perSecond(compact), { records: (one) => one.records_per_s, "rejected requests": (one) => one.rejections_per_s })}
      ${chart("Acknowledgement", seconds, { mean: (one) => one.ack_mean_s, slowest: (one) => one.ack_slowest_s })}
      ${chart("Journal", bytes, { all: (one) => one.journal_bytes, "waiting to be sealed": (one) => one.backlog_bytes })}
      ${chart("Memory by holder", bytes, Object.fromEntries(holders.map((name) => [name, (one) => one.held_bytes[name] ?? 0])))}
    </div>
    <div class="cards">
      ${table("The memory ledger", [...holders.map((name) => [name, bytes(memory.held_bytes[name])]), ["free", bytes(memory.budget_bytes - sum(Object.values(memory.held_bytes)))]])}
      ${table("Rejections", rejections.length ? rejections.map(([name, count]) => [name.slice(9).replaceAll("_", " "), whole(count)]) : [["none", ""]])}
      ${table("Stored", [
        [counted(segments.count, "Segment"), bytes(segments.bytes)],
        [counted(journal.files, "journal file"), bytes(journal.bytes)],
        ...Object.entries(segments.rows).map(([signal, rows]) => [`sealed ${signal}`, whole(rows)]),
        ...(archive ? [["Segments on this disk", bytes(archive.local_bytes)], ["not yet archived", whole(archive.segments_waiting)]] : []),
        ["retention", [retention.seconds && seconds(retention.seconds), retention.limit_bytes && bytes(retention.limit_bytes)].filter(Boolean).join(", ") || "everything is kept"],
        ["version", visible(version)],
      ])}
    </div>
  </main>`;
}
