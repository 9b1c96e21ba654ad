// Where the money and the failures go.
import { useData } from "../data.js";
import { counted, percent } from "../format.js";
import { html, useState } from "../view.js";
import { Awaited, Card } from "./basics.js";

const FIRST = 5;

/** [a link's words, its filters] */
function runsBehind({ kind, tool, score }) {
  if (tool) return ["Runs with this tool", { tool, sort: "cost_waste" }];
  if (score) return ["All that failed it", { failed_score: score }];
  return kind === "run_error" ? ["All failed runs", { ok: "false" }] : [];
}

function Finding({ title, kind, tool, score, error, runs, examples, waste, unpriced_share: gap, list }) {
  const [words, filters] = runsBehind({ kind, tool, score });
  return html`<li class=${kind === "run_error" || kind === "score" ? "failure" : "waste"}>
    <strong>${title}</strong>
    ${error && html`<code class="clipped" title=${error}>${error}</code>`}
    <p class="facts">
      <span>${counted(runs, "run")}</span>
      ${gap > 0 && waste !== null && html`<span class="doubt">${percent(gap)} unpriced</span>`}
      <span>${examples.map((id) => html`<a key=${id} class="id" href="/runs/${id}" aria-label="Example run ${id}">${id.slice(0, 8)}</a>`)}</span>
      ${words && html`<a href=${list(filters)}>${words}</a>`}
    </p>
  </li>`;
}

export function Findings({ asked, runs }) {
  const { data, error, stale } = useData(`/api/findings?${asked}&limit=20`, 15);
  const [all, setAll] = useState(false);
  const findings = data?.findings ?? [];
  const key = ({ kind, tool, model, score, error }) => JSON.stringify([kind, tool, model, score, error]);
  const toggle = html`<button class="link" onClick=${() => setAll(!all)}>${all ? "Fewer" : `Show ${findings.length}`}</button>`;
  return html`<${Card} title="Findings" kind="flush" aside=${findings.length > FIRST && toggle}>
    ${!data && html`<${Awaited} error=${error} />`}
    ${data && !findings.length && html`<p class="blank">No failures and no waste in this time range.</p>`}
    <ol class="findings" aria-busy=${String(stale)}>
      ${findings.slice(0, all ? undefined : FIRST).map((found) => html`<${Finding} key=${key(found)} ...${found} list=${runs} />`)}
    </ol>
  <//>`;
}
