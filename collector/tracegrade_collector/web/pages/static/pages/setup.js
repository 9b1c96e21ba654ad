// The lines that connect an agent, and what became of the traces that it sent.
import { useData } from "../data.js";
import { count, counted } from "../format.js";
import { useTitle } from "../navigation.js";
import { Card, CopyButton, Notice } from "../parts/basics.js";
import { html } from "../view.js";

const URL = location.origin;
const WAYS = [
  ["A Python agent, unchanged", `pip install .   # in a clone of Tracegrade\ntracegrade run --url ${URL} -- python agent.py`],
  ["Or two lines at its start", `import tracegrade\n\ntracegrade.init("my-agent", endpoint="${URL}")`],
  [
    "An agent with OpenTelemetry tracing, in any language",
    `export OTEL_EXPORTER_OTLP_ENDPOINT=${URL}\nexport OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf`,
  ],
  ["Saved traces or transcripts", `tracegrade import --url ${URL} traces.json`],
];
const FATES = {
  runs_last_hour: "scored as runs",
  settling: "about to be scored",
  waiting_for_root: "waiting for their root span",
  not_runs: "with no model call and no tool call",
  sampled_out: "left out by sampling",
  set_aside: "set aside",
};

export const Snippet = ({ code }) =>
  html`<div class="snippet"><pre tabindex="0">${code}</pre><${CopyButton} text=${code} label="Copy" /></div>`;

function Arrivals({ skipped }) {
  const { data: status } = useData("/api/status", 3);
  if (!status?.traces_last_hour) {
    return html`<${Notice} title="Listening.">No trace has arrived in the last hour. This page updates by itself.<//>`;
  }
  const fates = Object.entries(FATES).filter(([key]) => status[key]);
  return html`<${Notice} tone=${status.runs_last_hour ? "good" : "info"}
    title="${counted(status.traces_last_hour, "trace")} arrived in the last hour${fates.length ? ":" : "."}">
    ${fates.length > 0 && `${fates.map(([key, fate]) => `${count(status[key])} ${fate}`).join(", ")}. `}
    ${skipped.length > 0 && "See why: "}
    ${skipped.map(({ trace_id: id }) => html`<a key=${id} class="id" href="/runs/${id}">${id.slice(0, 8)}</a>`)}
  <//>`;
}

export function SetupPage({ waiting, skipped = [] }) {
  useTitle("Setup");
  return html`<div class="stack narrow">
    <div>
      <h1>${waiting ? "No runs yet" : "Connect an agent"}</h1>
      <p class="soft">Send traces here in any of these ways. Each one with a model call or a tool call becomes a run.</p>
    </div>
    <${Arrivals} skipped=${skipped} />
    ${WAYS.map(([title, code]) => html`<${Card} title=${title}><${Snippet} code=${code} /><//>`)}
    <p class="soft">
      If the collector asks for a token, set <code>TRACEGRADE_INGEST_TOKEN</code> for the agent, or have its exporter
      ${" "}send <code>Authorization: Bearer</code>. If nothing arrives, run <code>tracegrade doctor --url ${URL}</code> beside
      ${" "}the agent. All that these pages show is in <a href="/api/openapi.json">the JSON API</a> too.
    </p>
  </div>`;
}
