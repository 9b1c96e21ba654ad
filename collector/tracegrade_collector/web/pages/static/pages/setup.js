// The lines that connect an agent, and what became of the traces that it sent.
import { useData, viewer } from "../data.js";
import { count, counted, moment, sentence } from "../format.js";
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
  run: "scored as runs",
  settling: "about to be scored",
  waiting_for_root: "waiting for their root span",
  not_run: "with no model call and no tool call",
  echo: "that only repeat another trace's model calls",
  replay: "from golden replays, which count in their evals",
  sampled_out: "left out by sampling",
  set_aside: "set aside",
};
const REFUSALS = {
  unauthenticated: ["no valid token", "Set TRACEGRADE_INGEST_TOKEN for the agent, or have its exporter send Authorization: Bearer."],
  forbidden: ["not allowed"],
  wrong_address: ["a wrong address"],
  malformed: ["not valid OTLP"],
  unsupported: ["an unsupported format"],
  too_large: ["too large", "Have the exporter send smaller batches."],
  too_slow: ["too slow", "Exporters send these again."],
  overloaded: ["the collector was too busy", "Exporters send these again."],
  unavailable: ["the collector could not take them then", "Exporters send these again."],
};

export const Snippet = ({ code }) =>
  html`<div class="snippet"><pre tabindex="0">${code}</pre><${CopyButton} text=${code} label="Copy" /></div>`;

function Refused({ reason, requests, http_status: code, message, last_at: at }) {
  const [cause, advice] = REFUSALS[reason] ?? [reason];
  return html`<${Notice} tone=${code === 503 ? "doubt" : "bad"} title="${counted(requests, "request was", "requests were")} refused in the last hour: ${cause} (${code}).">
    The latest, on ${moment(at, { seconds: true })}, was told: “${message}”. ${advice}
  <//>`;
}

const Fates = ({ traces, fates }) => html`<div class="notice fates ${fates.some(({ name }) => name === "run") ? "good" : "info"}" role="status">
  <p><strong>${counted(traces, "trace")} arrived in the last hour:</strong></p>
  <ul>${fates.map(({ name, traces: number, examples }) => html`<li key=${name}>
    ${count(number)} ${FATES[name] ?? name}.${" "}
    ${name !== "run" && html`See why: ${examples.map((id) => html`<a key=${id} class="id" href="/runs/${id}">${id.slice(0, 8)}</a>`)}`}
  </li>`)}</ul>
</div>`;

function Nothing({ status }) {
  if (viewer.service) {
    return html`<${Notice} title="No trace of ${viewer.service} has been scored in the last hour.">
      Your token does not see unscored traces or refused requests. This page updates by itself.
    <//>`;
  }
  if (status.refused === null) {
    return html`<${Notice} title="No trace has arrived in the last hour.">
      This collector receives nothing itself. Send to one with the role receiver, whose /api/status lists what it has refused.
    <//>`;
  }
  const isRefusing = status.refused.length > 0 || status.rejected_spans > 0;
  return !isRefusing && html`<${Notice} title="Listening.">No trace has arrived in the last hour, and none was refused. This page updates by itself.<//>`;
}

function Arrivals() {
  const asked = [useData("/api/status", 3), useData("/api/arrivals", 3)];
  const [status, arrivals] = asked.map(({ data }) => data);
  const failure = asked.find((each) => each.failure)?.failure;
  if (failure) {
    const isDown = !failure.status || [502, 504].includes(failure.status); // the latter from a proxy in front of it
    return html`<${Notice} tone="bad" title=${isDown ? "The collector does not answer." : "The collector cannot say what has arrived."}>
      ${isDown ? "It may have stopped, and then nothing can arrive. Start it with “tracegrade serve”." : sentence(failure.message)}
      ${" This page keeps trying."}
    <//>`;
  }
  if (!status || !arrivals) return html`<${Notice}>Asking the collector…<//>`;
  const losses = [["rejected_spans", "rejected, for an impossible id or by a narrowed token"], ["dropped_spans", "dropped by their senders"]];
  return html`
    ${status.refused?.map((each) => html`<${Refused} key=${each.reason} ...${each} />`)}
    ${arrivals.traces ? html`<${Fates} ...${arrivals} />` : html`<${Nothing} status=${status} />`}
    ${losses.map(([key, how]) => status[key] > 0 && html`
      <${Notice} tone="doubt">Since the collector started, ${counted(status[key], "span was", "spans were")} ${how}.<//>`)}`;
}

export function SetupPage({ waiting }) {
  useTitle(waiting ? "No runs yet" : "Setup");
  if (viewer.isCustomer) {
    return waiting
      ? html`<${Notice} title="No runs yet.">Those of ${viewer.tenant || viewer.service} appear here once they are scored.<//>`
      : html`<${Notice} title="There is nothing for you to set up.">Whoever runs this collector connects the agents.<//>`;
  }
  return html`<div class="stack narrow">
    <div>
      <h1>${waiting ? "No runs yet" : "Connect an agent"}</h1>
      <p class="soft">Send traces here in any of these ways. Each one with a model call or a tool call becomes a run.</p>
    </div>
    <${Arrivals} />
    ${WAYS.map(([title, code]) => html`<${Card} title=${title}><${Snippet} code=${code} /><//>`)}
    <p class="soft">
      If the collector asks for a token, set <code>TRACEGRADE_INGEST_TOKEN</code> for the agent, or have its exporter
      ${" "}send <code>Authorization: Bearer</code>. If nothing arrives, run <code>tracegrade doctor --url ${URL}</code> beside
      ${" "}the agent. All that these pages show is in <a href="/api/openapi.json">the JSON API</a> too.
    </p>
  </div>`;
}
