// What users ask for, and how each kind of request fares.
import { useData, viewer } from "../data.js";
import { count, counted, money, percent, roughPercent, roughRange } from "../format.js";
import { SCOPE, link, only, useTitle } from "../navigation.js";
import { Awaited, Badge, Figure, Notice } from "../parts/basics.js";
import { NoRuns } from "../parts/elsewhere.js";
import { ScopeFilters, TimeRange, windowed } from "../parts/filters.js";
import { signalName } from "../parts/signals.js";
import { html } from "../view.js";
import { SetupPage } from "./setup.js";

function Reviews({ topic }) {
  if (!topic.reviewed) return html`<span class="faint">none</span>`;
  return html`<div>${count(topic.failed_reviews)} of ${count(topic.reviewed)} failed</div>
    ${topic.failure_rate !== null && html`<small>est. ${roughPercent(topic.failure_rate)} (${roughRange([topic.low, topic.high])})</small>`}`;
}

function Row({ topic, name, about, query }) {
  const runs = (more) => link("/runs", query, { topic: topic.id, ...more });
  const [signal] = Object.keys(topic.signals);
  return html`<tr>
    <td class="grow">
      <div class="line">
        ${topic.id ? html`<a class="clipped" dir="auto" href=${runs()}>${name}</a>` : html`<span class="clipped">${name}</span>`}
        ${signal && html`<span class="spare"><${Badge} tone="signal" title="Its commonest signal">${signalName(signal)}<//></span>`}
      </div>
      <div class="line"><span class="clipped soft small" dir="auto" title=${about}>${about}</span></div>
    </td>
    <td class="number"><div>${count(topic.tasks)}</div><small>${percent(topic.task_share)}</small></td>
    <td class="number spare">
      <div><${Figure} text=${money(topic.cost)} /></div>
      ${topic.cost !== null && html`<small>${money(topic.cost_per_task)} each${topic.unpriced_share > 0 && `, ${percent(topic.unpriced_share)} unpriced`}</small>`}
    </td>
    <td class="number spare"><${Figure} text=${percent(topic.error_rate)} /></td>
    <td class="number">${signal && topic.id ? html`<a href=${runs({ signal: "any" })}>${percent(topic.signal_rate)}</a>` : percent(topic.signal_rate)}</td>
    <td class="number"><${Reviews} topic=${topic} /></td>
  </tr>`;
}

const Table = ({ found, query }) => html`<div class="card flush topics"><table>
  <thead><tr>
    <th>Topic, and a typical request</th><th class="number">Tasks</th><th class="number spare">Cost</th>
    <th class="number spare">Error rate</th><th class="number">Signals</th><th class="number">Reviews</th>
  </tr></thead>
  <tbody>
    ${found.topics.map((topic) => html`<${Row} key=${topic.id} topic=${topic} name=${topic.name} about=${topic.examples[0].request} query=${query} />`)}
    ${found.other.tasks > 0 && html`<${Row} topic=${found.other} name="Other" about="Requests that are too rare for a topic" />`}
    ${found.unrecorded.tasks > 0 && html`<${Row} topic=${found.unrecorded} name="Not recorded" about="The traces do not say what the user asked for" />`}
  </tbody>
</table></div>`;

export function TopicsPage({ query: whole }) {
  useTitle("Topics");
  const query = only(whole, SCOPE);
  const asked = windowed(query);
  const { data, error, stale } = useData(`/api/topics?${asked}`, 60);
  const facets = useData(`/api/facets?${asked}`, 15);
  if (facets.data?.any_runs === false) return html`<${SetupPage} waiting />`;
  function body() {
    if (error?.status === 424) return html`<${Notice} title="Topics are not set up:">${viewer.isCustomer ? "ask whoever runs this collector." : error.message}<//>`;
    if (error) return html`<${Awaited} error=${error} action=${html`<a class="button" href="/topics">Clear the filters</a>`} />`;
    if (!data) return html`<p class="loading" role="status">Grouping the requests. The first time, this also fetches a model…</p>`;
    if (!data.tasks) return facets.data && !facets.stale && html`<${NoRuns} query=${query} facets=${facets.data} />`;
    return html`<${Table} found=${data} query=${query} />
      ${data.sampled && html`<p class="soft small">Estimated from a sample of ${counted(data.examined, "task")}. The links lead to the runs in that sample.</p>`}`;
  }
  return html`
    <div class="heading">
      <h1>Topics ${data && html`<small>${counted(data.tasks, "task")}</small>`}</h1>
      <div class="controls"><${ScopeFilters} query=${query} facets=${facets.data} /><${TimeRange} query=${query} /></div>
    </div>
    <div class="stack" aria-busy=${String(stale)}>${body()}</div>`;
}
