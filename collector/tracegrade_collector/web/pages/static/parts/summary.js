// The identity, figures and cost of a run or a conversation.
import { fetchText, viewer } from "../data.js";
import { count, counted, decimal, duration, money, percent, sentence } from "../format.js";
import { link } from "../navigation.js";
import { html, useState } from "../view.js";
import { Card, CopyButton, Notice, Tile, Time } from "./basics.js";
import { Icon } from "./icons.js";

const IDENTITY = ["service", "agent", "version", "environment", "tenant", "user"];
const COST_PARTS = {
  ideal: ["Ideal run", "What it would have cost with no waste"],
  retry: ["Retries", "Asking for retries, and what failed model calls were billed"],
  failed_tool: ["Failed tools", "Asking for attempts that failed and that no retry made good"],
  redundant: ["Redundant calls", "Asking again for a result that it already had"],
  carried: ["Carried (estimate)", "Failed and redundant exchanges that stayed in later prompts"],
};
const SIDE_COSTS = { embeddings: "Of that, embeddings", hosted_tools: "Of that, hosted tools" };

export function Identity({ run }) {
  const fact = (name, value, filter) => value && html`<a href=${link("/runs", "", filter)}><span>${name}</span> ${value}</a>`;
  const metadata = Object.entries(run.metadata).filter(([, value]) => value !== run.session_id);
  return html`<p class="identity">
    <${Time} at=${run.started_at} seconds />
    ${IDENTITY.map((name) => fact(name, run[name], { [name]: run[name] }))}
    ${fact("session", run.session_id, { session: run.session_id })}
    ${metadata.map(([key, value]) => fact(key, value, { metadata: `${key}=${value}` }))}
    <span class="trace"><code>${run.trace_id}</code><${CopyButton} text=${run.trace_id} label="Copy the trace id" /></span>
  </p>`;
}

/** `steps` are waterfall rows or transcript entries. */
export function RunTiles({ run, steps }) {
  const { cost } = run;
  const retries = (number) => number > 0 && counted(number, "retry", "retries");
  const notes = (...parts) => parts.filter(Boolean).join(", ");
  const toolRetries = steps.filter(({ step }) => step?.kind === "tool" && step.retry).length;
  const failedCalls = steps.filter(({ step }) => step?.kind === "model" && step.ok === false).length;
  const failed = run.actions.filter((action) => action.status === "failed").length;
  const pending = run.actions.filter((action) => action.status === "pending").length;
  const tokens = run.input_tokens === null ? count(null) : `${count(run.input_tokens)} → ${count(run.output_tokens)}`;
  return html`<dl class="tiles small">
    <${Tile} label="Cost" value=${money(cost.total)}>
      ${cost.total === null ? cost.estimate !== null && `estimate ${money(cost.estimate)}` : cost.source && `prices: ${cost.source}`}
    <//>
    <${Tile} label="Waste" value=${money(cost.waste)} tone=${cost.waste ? "waste" : ""}>
      ${cost.waste > 0 && `${percent(cost.waste / cost.total)} of it${cost.ratio ? `, ${decimal(cost.ratio)}× ideal` : ""}`}
    <//>
    <${Tile} label="Time" value=${duration(run.duration_ms)} />
    <${Tile} label="Tokens in → out" value=${tokens}>${run.cached_input_tokens > 0 && `${count(run.cached_input_tokens)} cached`}<//>
    <${Tile} label="Model calls" value=${count(run.llm_calls)}>
      ${notes(failedCalls && `${count(failedCalls)} failed`, retries(run.retries - toolRetries))}
    <//>
    <${Tile} label="Tool calls" value=${count(run.actions.length)}>
      ${notes(failed && `${count(failed)} failed`, pending && `${count(pending)} pending`, retries(toolRetries))}
    <//>
  </dl>`;
}

export function CostCard({ run: { cost, agents } }) {
  if (cost.total === null) {
    return html`<${Card} title="Why the cost is unknown">
      <p>${sentence(cost.unknown_reason ?? "no model call was recorded")}</p>
      ${!viewer.isCustomer && /price/.test(cost.unknown_reason) && html`<p class="soft">Give one under <code>[prices]</code> in tracegrade.toml.</p>`}
      ${cost.priced > 0 && html`<p class="soft">
        The priced calls cost ${money(cost.priced)}; ${counted(cost.unpriced_calls, "call is", "calls are")} unpriced.
      </p>`}
    <//>`;
  }
  const parts = Object.entries(COST_PARTS).filter(([part]) => cost[part] > 0);
  const sides = Object.entries(SIDE_COSTS).filter(([part]) => cost[part] > 0);
  return html`<${Card} title="Where the money went">
    <div class="split" aria-hidden="true">${parts.map(([part]) => html`<i class=${part} style=${{ flexGrow: (1000 * cost[part]) / cost.total }}></i>`)}</div>
    <dl class="amounts">
      ${parts.map(([part, [name, meaning]]) => html`
        <dt title=${meaning}><i class="swatch ${part}"></i>${name}</dt><dd>${money(cost[part])}</dd>`)}
      ${!parts.length && html`<dt>Nothing was billed</dt>`}
    </dl>
    ${sides.length > 0 && html`<dl class="amounts apart">
      ${sides.map(([part, name]) => html`<dt>${name}</dt><dd>${money(cost[part])}</dd>`)}
    </dl>`}
    ${agents.length > 1 && html`<dl class="amounts apart">
      ${agents.map((share) => html`<dt><${Icon} name="agent" />${share.agent ?? "no agent"}</dt><dd>${money(share.cost)}</dd>`)}
    </dl>`}
  <//>`;
}

/** [a button, what went wrong]. It fetches first, so that a refusal is shown rather than saved. */
export function useCaseDownload(id, asScenario) {
  const [fault, setFault] = useState(null);
  async function download() {
    try {
      const text = await fetchText(`/api/runs/${id}/case${asScenario ? "?conversation=true" : ""}`);
      const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
      const name = `${asScenario ? "scenario" : "case"}-${id.slice(0, 8)}.json`;
      Object.assign(document.createElement("a"), { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      setFault(null);
    } catch (error) {
      setFault(error.message);
    }
  }
  return [
    html`<button onClick=${download}><${Icon} name="download" />${asScenario ? "Golden scenario" : "Golden case"}</button>`,
    fault && html`<${Notice} tone="bad" title="Nothing was downloaded.">${sentence(fault)}<//>`,
  ];
}
