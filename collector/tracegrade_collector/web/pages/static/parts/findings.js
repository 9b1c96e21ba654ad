// Where the money and the failures go.
import { useData } from "../data.js";
import { counted, money, percent } from "../format.js";
import { html, useState } from "../view.js";
import { Awaited, Card, Fold } from "./basics.js";

const FIRST = 5;
const ERRORS = 3;

/** [a link's words, its filters] */
function runsBehind({ kind, tool, score, signal, service }) {
  if (tool) return ["Runs with this tool", { tool, sort: "waste_in_task" }];
  if (signal) return ["All with this signal", { signal }];
  if (score) return ["All that failed it", { failed_score: score }];
  if (kind === "cost_outlier") return ["Runs by cost", { service, sort: "cost_total" }];
  return kind === "run_error" ? ["All runs with an error", { ok: "false" }] : [];
}

const ErrorLine = ({ error, calls, waste }) => html`<p class="cause">
  <code class="error">${error ?? "(no message)"}</code>
  <span>${counted(calls, "call")}${waste > 0 && `, ${money(waste)}`}</span>
</p>`;

function Finding({ title, kind, tool, score, signal, service, error, errors = [], runs, examples, waste, unpriced_share: gap, list }) {
  const [words, filters] = runsBehind({ kind, tool, score, signal, service });
  return html`<li class=${["run_error", "score", "signal"].includes(kind) ? "failure" : "waste"}>
    <strong>${title}</strong>
    ${errors.slice(0, ERRORS).map((each) => html`<${ErrorLine} key=${each.error} ...${each} />`)}
    ${errors.length > ERRORS && html`<${Fold} summary=${counted(errors.length - ERRORS, "more error")} kind="causes">
      ${errors.slice(ERRORS).map((each) => html`<${ErrorLine} key=${each.error} ...${each} />`)}
    <//>`}
    ${error && !errors.length && html`<code class="error">${error}</code>`}
    <p class="facts">
      <span>${counted(runs, "run")}</span>
      ${gap > 0 && waste !== null && html`<span class="doubt">${percent(gap)} unpriced</span>`}
      <span>${examples.map((id) => html`<a key=${id} class="id" href="/runs/${id}" aria-label="Example run ${id}">${id.slice(0, 8)}</a>`)}</span>
      ${[error, ...errors.map((each) => each.error)].some((text) => text?.endsWith("…")) && html`<span>The runs have the whole error.</span>`}
      ${words && html`<a href=${list(filters)}>${words}</a>`}
    </p>
  </li>`;
}

export function Findings({ asked, runs }) {
  const { data, error, stale } = useData(`/api/findings?${asked}&limit=20`, 15);
  const [all, setAll] = useState(false);
  const findings = data?.findings ?? [];
  const key = ({ kind, tool, model, score, signal, service, error }) => JSON.stringify([kind, tool, model, score, signal, service, error]);
  const toggle = html`<button class="link" onClick=${() => setAll(!all)}>${all ? "Fewer" : `Show ${findings.length}`}</button>`;
  return html`<${Card} title="Findings" kind="flush" aside=${findings.length > FIRST && toggle}>
    ${!data && html`<${Awaited} error=${error} />`}
    ${data && !findings.length && html`<p class="blank">Nothing stands out in this time range. Only reviews can say whether the tasks were done.</p>`}
    <ol class="findings" aria-busy=${String(stale)}>
      ${findings.slice(0, all ? undefined : FIRST).map((found) => html`<${Finding} key=${key(found)} ...${found} list=${runs} />`)}
    </ol>
  <//>`;
}
