// Totals, trends, findings, common paths and where the money goes.
import { useData } from "../data.js";
import { compact, count, counted, decimal, duration, moment, money, percent, roundDuration, roundMoney } from "../format.js";
import { SCOPE, go, link, only, refined, useTitle } from "../navigation.js";
import { Alerts } from "../parts/alerts.js";
import { Awaited, Card, Figure, Path, Tile } from "../parts/basics.js";
import { Chart, MS_STEPS, WHOLE_STEPS } from "../parts/chart.js";
import { NoRuns, OutsideRange } from "../parts/elsewhere.js";
import { ScopeFilters, TimeRange, between, windowed } from "../parts/filters.js";
import { Findings } from "../parts/findings.js";
import { Headline } from "../parts/outcome.js";
import { SpendBreakdowns } from "../parts/spend.js";
import { html } from "../view.js";
import { SetupPage } from "./setup.js";

const unpriced = (share, noun) => share > 0 && html`<span class="doubt">${percent(share)} of ${noun} unpriced</span>`;

function Totals({ total, runs }) {
  const gap = unpriced(total.unpriced_call_share, "calls");
  return html`<dl class="tiles">
    <${Tile} label="Runs" value=${html`<a href=${runs({})}>${total.sampled && "≈"}${count(total.runs)}</a>`}>
      ${counted(total.tasks, "task")} began${total.sampled && ", from a sample"}
    <//>
    <${Tile} label="Error rate" value=${percent(total.error_rate)}>
      <a href=${runs({ ok: "false" })}>${counted(total.failed, "run")} with an error</a>
      ${total.tool_error_rate > 0 && html`<span>${percent(total.tool_error_rate)} of tool calls fail</span>`}
    <//>
    <${Tile} label="Cost per task" value=${money(total.cost_per_task)}>
      ${total.cost !== null && html`<span>${gap && "at least "}${money(total.cost)} in all</span>`}
      ${unpriced(total.unpriced_share, "tasks")}
    <//>
    <${Tile} label="Wasted spend" value=${percent(total.waste_share)}>
      ${total.waste !== null && html`<a href=${runs({ sort: "waste_in_task" })}>${money(total.waste)} wasted</a>`}${gap}
    <//>
    <${Tile} label="Retries per task" value=${decimal(total.retries_per_task)}>
      ${counted(total.looping, "task")} with a loop
    <//>
    <${Tile} label="Run time, p95" value=${duration(total.p95_ms)}>
      ${total.p50_ms !== null && html`<a href=${runs({ sort: "duration_ms" })}>median ${duration(total.p50_ms)}</a>`}
    <//>
  </dl>`;
}

function Trends({ query, buckets, step }) {
  const of = (key, name, tone) => ({ name, tone, values: buckets.map((bucket) => bucket[key]) });
  const start = (index) => moment(buckets[index].start, { seconds: step < 60 });
  const shared = {
    step,
    xs: buckets.map((bucket) => Date.parse(bucket.start) / 1000 + step / 2),
    describe: (index) => (buckets[index].runs ? start(index) : `${start(index)}: no runs`),
    onZoom: (first, last) => go(refined(query, between(first, last + 1000))),
  };
  const priced = {
    ...shared,
    format: money,
    tick: roundMoney,
  };
  const withGap = (key, noun) => (index) => [shared.describe(index), " ", unpriced(buckets[index][key], noun)];
  return html`<div class="charts">
    <${Chart} ...${shared} title="Runs" bars steps=${WHOLE_STEPS} format=${count} tick=${compact}
      series=${[of("runs", "all", "calm"), of("failed", "with an error", "bad")]} />
    <${Chart} ...${priced} title="Spend" bars describe=${withGap("unpriced_call_share", "calls")}
      missing="No call here has a price." series=${[of("cost", "all", "calm"), of("waste", "wasted", "waste")]} />
    <${Chart} ...${priced} title="Cost per task" describe=${withGap("unpriced_share", "tasks")}
      missing="No task with a known cost began here." series=${[of("cost_per_task", "mean", "accent")]} />
    <${Chart} ...${shared} title="Run time" format=${duration} steps=${MS_STEPS} tick=${roundDuration}
      missing="These runs have no times."
      series=${[of("p95_ms", "p95", "model"), of("p50_ms", "median", "accent")]} />
  </div>`;
}

function CommonPaths({ paths, total, runs }) {
  const row = ({ path, runs: taken, error_rate: errors, cost_per_run: cost, unpriced_share: gap }) => html`
    <tr key=${path.join()}>
      <td class="grow">
        <a class="whole-row" href=${runs(path.length > 100 ? { tool: [...new Set(path)] } : { path: path.join(",") })}>
          <${Path} tools=${path} most=${6} />
        </a>
      </td>
      <td class="number" title=${counted(taken, "run")}>
        ${percent(taken / total.runs)}<span class="meter"><i style=${{ width: `${(100 * taken) / paths[0].runs}%` }}></i></span>
      </td>
      <td class="number ${errors ? "bad" : "soft"}"><${Figure} text=${percent(errors)} /></td>
      <td class="number"><${Figure} text=${money(cost)} />${gap < 1 && html`<small>${unpriced(gap, "runs")}</small>`}</td>
    </tr>`;
  return html`<${Card} title="Common paths" kind="flush">
    <table>
      <thead><tr><th>Tools</th><th class="number">Runs</th><th class="number">Errors</th><th class="number">Mean cost</th></tr></thead>
      <tbody>${paths.map(row)}</tbody>
    </table>
  <//>`;
}

export function OverviewPage({ query: whole }) {
  useTitle("Overview");
  const query = only(whole, SCOPE);
  const asked = windowed(query);
  const { data, error, stale } = useData(`/api/overview?${asked}`);
  const empty = data && !data.total.runs;
  const outcome = useData(data && !empty && `/api/outcome?${asked}`, 15);
  const facets = useData(`/api/facets?${asked}`, empty ? 4 : 15);
  if (empty && facets.data?.any_runs === false) return html`<${SetupPage} waiting />`;
  const runs = (changes) => link("/runs", query, changes);
  function body() {
    if (!data) return html`<${Awaited} error=${error} action=${html`<a class="button" href="/">Clear the filters</a>`} />`;
    if (empty && (!facets.data || facets.stale || stale)) return html`<${Awaited} error=${facets.error} />`;
    if (empty) return html`<${NoRuns} query=${query} facets=${facets.data} />`;
    return html`<div class="stack" aria-busy=${String(stale)}>
      ${!facets.stale && html`<${OutsideRange} query=${query} facets=${facets.data} />`}
      <${Headline} outcome=${outcome.data} error=${outcome.error} asked=${asked} more=${query} />
      <${Totals} total=${data.total} runs=${runs} />
      <${Trends} query=${query} buckets=${data.buckets} step=${data.bucket_seconds} />
      <div class="pair">
        <${Findings} asked=${asked} runs=${runs} />
        <${CommonPaths} paths=${data.paths} total=${data.total} runs=${runs} />
      </div>
      <${SpendBreakdowns} asked=${asked} runs=${runs} />
    </div>`;
  }
  return html`
    <div class="heading">
      <h1>Overview</h1>
      <div class="controls"><${ScopeFilters} query=${query} facets=${facets.data} /><${TimeRange} query=${query} /></div>
    </div>
    <${Alerts} />
    ${body()}`;
}
