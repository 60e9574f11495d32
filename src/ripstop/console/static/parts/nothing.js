// What stands where there are no rows: where the rows are, or how to send the first.

import { ask, link } from "../lib/address.js";
import { call, useAnswer } from "../lib/api.js";
import { between } from "../lib/time.js";
import { html } from "../lib/ui.js";
import { everythingIn } from "./time-picker.js";

const LOOK_EVERY_MS = 1000;

export function Nothing({ signal, evidence, window }) {
  const { from, to } = evidence.retained;
  if (!evidence.complete) return html`<div class="nothing"><h2>No ${signal} in what could be read</h2></div>`;
  if (!from) return html`<${FirstSteps} signal=${signal} />`;
  const elsewhere = Date.parse(from) < window.start || Date.parse(to) >= window.end;
  return html`<div class="nothing">
    <h2>No ${signal} match in this window</h2>
    ${elsewhere && html`<p>The store has ${signal} from ${between(from, to)}. <a ...${link(everythingIn(evidence.retained))}>Search all of that</a></p>`}
  </div>`;
}

function FirstSteps({ signal }) {
  useAnswer(async (abort) => {
    const { evidence } = await call("query", { signal, limit: 1 }, abort);
    if (evidence.retained.from) ask();
  }, [], LOOK_EVERY_MS);
  const url = new URL(".", location).href.slice(0, -1);
  const local = ["localhost", "127.0.0.1", "[::1]"].includes(location.hostname);
  const steps = {
    "A line, now": signal === "logs" && [
      `curl ${url}/v1/logs -H 'Content-Type: application/json' \\`,
      !local && '  -H "Authorization: Bearer $RIPSTOP_TOKEN" \\',
      `  -d '{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"body":{"stringValue":"hello"}}]}]}]}'`,
    ],
    "A file, with a token in RIPSTOP_TOKEN": signal === "logs" && [`ripstop import app.log --server ${url}`],
    "A host's logs and metrics, likewise": signal !== "spans" && [`ripstop agent --server ${url} --state ~/.ripstop-agent --tail '/var/log/*.log'`],
    "A program with an OpenTelemetry SDK": [
      `export OTEL_EXPORTER_OTLP_ENDPOINT=${url} OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf`,
      !local && 'export OTEL_EXPORTER_OTLP_HEADERS="Authorization=Bearer%20$RIPSTOP_TOKEN"',
    ],
    "Or look around a made-up fleet": ["ripstop demo"],
  };
  return html`<div class="nothing first-steps">
    <h2>No ${signal} yet</h2>
    <p>Send some, and they will appear here.</p>
    ${Object.entries(steps).map(([title, lines]) => lines && html`<h3>${title}</h3><pre>${lines.filter(Boolean).join("\n")}</pre>`)}
  </div>`;
}
