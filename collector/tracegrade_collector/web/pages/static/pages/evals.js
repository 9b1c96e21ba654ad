// The history of golden replays.
import { useData, viewer } from "../data.js";
import { count, decimal, moment, money, percent, roundMoney } from "../format.js";
import { refined, useTitle } from "../navigation.js";
import { Awaited, Badge, Empty, Figure, Outcome, Time } from "../parts/basics.js";
import { Chart } from "../parts/chart.js";
import { Choice } from "../parts/filters.js";
import { html } from "../view.js";
import { Snippet } from "./setup.js";

const PAGE = 50;
const LABELS = { suite: "Suite", service: "Service", agent: "Agent", branch: "Branch" };
const points = (change) => `${decimal(change * 100, 1)} pt`;
const METRICS = [
  { key: "accuracy", name: "Accuracy", text: percent, change: points, better: 1 },
  { key: "reliability", name: "Reliability", text: percent, change: points, better: 1, spare: true },
  { key: "scenario_success_rate", name: "Scenarios", text: percent, change: points, better: 1, spare: true },
  { key: "cost_per_task", name: "Cost per task", text: money, change: money, better: -1 },
];

export const VERDICTS = ["Passed", "Failed", "Inconclusive"];
export const evalName = (entry) => entry.version || entry.commit.slice(0, 8) || entry.id.slice(0, 8);
export const evalSubject = (entry) => [entry.suite, entry.service, entry.agent].filter(Boolean).join(" · ");

const MARKS = {
  narrowed: ["partial", "Only a part of the suite was run"],
  partial: ["stopped early", "It did not make all its runs"],
  uncommitted: ["uncommitted", "It ran on changes that are not in its commit"],
};

export const markWords = (entry) => Object.keys(MARKS).filter((key) => entry[key]).map((key) => MARKS[key][0]);

export const EvalMarks = ({ entry }) =>
  Object.entries(MARKS).map(([key, [word, why]]) => entry[key] && html`<${Badge} tone="waste" title="${why}, so it is left out of the trend">${word}<//>`);

/** What an eval is held against unless another is chosen: the latest one in the trend of the same subject before it. */
export const previousOf = (entry, evals) =>
  evals.find((other) => other.in_trend && other.time < entry.time && evalSubject(other) === evalSubject(entry));

function Metric({ metric: { key, text, change, better, spare }, entry, earlier }) {
  const by = entry[key] === null || (earlier?.[key] ?? null) === null ? 0 : entry[key] - earlier[key];
  const visible = /[1-9]/.test(change(Math.abs(by)));
  return html`<td class="number ${spare ? "spare" : ""}">
    <${Figure} text=${text(entry[key])} />
    ${visible && html`<small class=${by * better > 0 ? "good" : "bad"} title="Against ${evalName(earlier)}">
      ${by > 0 ? "+" : "−"}${change(Math.abs(by))}
    </small>`}
  </td>`;
}

function Trends({ evals }) {
  const ordered = evals.toReversed();
  const of = (key, name, tone) => ({ name, tone, values: ordered.map((entry) => entry[key]) });
  const shared = {
    xs: ordered.map((_, index) => index),
    step: 1,
    xLabel: (index) => (ordered[index] ? evalName(ordered[index]).slice(0, 10) : ""),
    describe: (index) => `${evalName(ordered[index])}, ${moment(ordered[index].time)}`,
    missing: "No eval has this figure.",
  };
  const rates = [of("accuracy", "accuracy", "accent"), of("reliability", "reliability", "model"), of("scenario_success_rate", "scenarios", "tool")];
  return html`<div class="pair">
    <${Chart} ...${shared} title="Success" top=${1} format=${percent} tick=${percent} series=${rates} />
    <${Chart} ...${shared} title="Cost per task" format=${money} tick=${roundMoney}
      series=${[of("cost_per_task", "mean", "accent")]} />
  </div>`;
}

function History({ evals }) {
  const row = (entry) => {
    const earlier = entry.in_trend ? previousOf(entry, evals) : null;
    return html`<tr key=${entry.id}>
      <td class="status"><${Outcome} ok=${entry.passed} words=${VERDICTS} /></td>
      <td class="grow">
        <a class="whole-row clipped" href="/evals/${entry.id}">${evalName(entry)}</a>
        ${!entry.in_trend && html`<span class="marks"><${EvalMarks} entry=${entry} /></span>`}
        <small class="clipped">${[evalSubject(entry), entry.branch, entry.version && entry.commit.slice(0, 8)].filter(Boolean).join(" · ")}</small>
        <small class="when-narrow"><${Time} at=${entry.time} /></small>
      </td>
      <td class="when"><${Time} at=${entry.time} /></td>
      <td class="number spare"><${Figure} text=${count(entry.runs)} /></td>
      ${METRICS.map((metric) => html`<${Metric} metric=${metric} entry=${entry} earlier=${earlier} />`)}
    </tr>`;
  };
  return html`<table>
    <thead><tr>
      <th class="status"><span class="unseen">Verdict</span></th><th>Version</th><th class="when">When</th><th class="number spare">Runs</th>
      ${METRICS.map(({ name, spare }) => html`<th class="number ${spare ? "spare" : ""}">${name}</th>`)}
    </tr></thead>
    <tbody>${evals.slice(0, PAGE).map(row)}</tbody>
  </table>`;
}

export function EvalsPage({ query }) {
  useTitle("Evals");
  const { data, error } = useData(`/api/evals?${query}&limit=${2 * PAGE}`, 10);
  const evals = data?.evals ?? [];
  const offset = Number(query.get("offset"));
  function filter([name, label]) {
    const options = [...new Set(evals.map((entry) => entry[name]).filter(Boolean))].sort().map((value) => [value, value]);
    const incomplete = offset > 0 || evals.length === 2 * PAGE;
    const useful = query.get(name) || options.length > (incomplete ? 0 : 1);
    return useful && html`<${Choice} key=${name} query=${query} name=${name} label=${label} options=${options} incomplete=${incomplete} />`;
  }
  function body() {
    if (!data) return html`<${Awaited} error=${error} />`;
    if (!evals.length && query.size) return html`<${Empty} title="No eval matches"><a class="button" href="/evals">All evals</a><//>`;
    if (!evals.length && viewer.isCustomer) {
      const why = viewer.tenant ? "They belong to no tenant, so your token does not see them." : `Those of ${viewer.service} appear here once they are run.`;
      return html`<${Empty} title="No evals"><p>${why}</p><//>`;
    }
    if (!evals.length) {
      return html`<${Empty} title="No evals yet">
        <p>Replay a golden suite with this collector's address, and its report is kept here.</p>
        <${Snippet} code=${`tracegrade init golden\ntracegrade eval golden --agent agent.py:run --url ${location.origin}`} />
      <//>`;
    }
    const whole = evals.filter((entry) => entry.in_trend);
    const comparable = whole.filter((entry) => evalSubject(entry) === evalSubject(whole[0]));
    return html`<div class="stack">
      ${comparable.length > 1 && html`<${Trends} evals=${comparable} />`}
      ${comparable.length > 1 && comparable.length < whole.length && html`
        <p class="soft small">The charts show ${evalSubject(whole[0]) || "the evals with no suite"}. Filter to chart another.</p>`}
      ${whole.length < evals.length && html`
        <p class="soft small">Evals that are marked say nothing about a whole commit, and are left out of the trend.</p>`}
      <div class="card flush">
        <${History} evals=${evals} />
        ${(offset > 0 || evals.length > PAGE) && html`<nav class="pager" aria-label="Pages of evals">
          ${offset > 0 && html`<a class="button" href=${refined(query, { offset: Math.max(0, offset - PAGE) || null })}>Newer</a>`}
          ${evals.length > PAGE && html`<a class="button" href=${refined(query, { offset: offset + PAGE })}>Older</a>`}
        </nav>`}
      </div>
    </div>`;
  }
  return html`
    <div class="heading"><h1>Evals</h1><div class="controls">${Object.entries(LABELS).map(filter)}</div></div>
    ${body()}`;
}
