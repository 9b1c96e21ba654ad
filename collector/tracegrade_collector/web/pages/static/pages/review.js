// The failure rate in detail: by version, each check against the reviews, the reviewers, and the queues.
import { send, useData, viewer } from "../data.js";
import { UNKNOWN, count, counted, decimal, money, percent, roughPercent, roughRange } from "../format.js";
import { SCOPE, link, only, useTitle } from "../navigation.js";
import { Awaited, Badge, Card, Figure, Fold, Notice, Time } from "../parts/basics.js";
import { NoRuns } from "../parts/elsewhere.js";
import { ScopeFilters, TimeRange, windowed } from "../parts/filters.js";
import { Icon } from "../parts/icons.js";
import { Headline, left } from "../parts/outcome.js";
import { faultOf, useReviewer } from "../parts/reviews.js";
import { html, useRef, useState } from "../view.js";
import { SetupPage } from "./setup.js";

const Table = ({ columns, children }) => html`<div class="wide"><table>
  <thead><tr>${columns.map((name, index) => html`<th class=${index ? "number" : ""}>${name}</th>`)}</tr></thead>
  <tbody>${children}</tbody>
</table></div>`;

const Cell = ({ text, under }) => html`<td class="number"><${Figure} text=${text} />${text !== UNKNOWN && under && html`<small>${under}</small>`}</td>`;
const Share = ({ value, interval }) => html`<${Cell} text=${roughPercent(value)} under=${value !== null && roughRange(interval)} />`;
const Kappa = ({ of }) => html`<${Cell} text=${decimal(of.kappa)} under=${of.kappa_interval?.map((end) => decimal(end)).join(" to ")} />`;

/** `groups` has a list of trace ids for each title. */
const Disagreements = ({ groups }) => Object.entries(groups).map(([title, ids]) => ids.length > 0 && html`
  <${Fold} key=${title} summary=${`${title}: ${count(ids.length)}`}>
    <p class="ids">${ids.map((id) => html`<a href="/runs/${id}/conversation"><code>${id.slice(0, 8)}</code></a>`)}</p>
  <//>`);

const Versions = ({ versions }) => html`<${Card} title="By version" kind="flush">
  <${Table} columns=${["Version", "Tasks", "Reviews", "Failure rate", "Error rate", "Cost per success"]}>
    ${versions.map((each) => html`<tr key=${each.version}>
      <td>${each.version ?? html`<span class="unknown">none</span>`}</td>
      <${Cell} text=${count(each.tasks)} /><${Cell} text=${count(each.reviewed)} />
      <${Share} value=${each.failure_rate} interval=${[each.low, each.high]} />
      <${Cell} text=${percent(each.error_rate)} /><${Cell} text=${money(each.cost_per_success)} />
    </tr>`)}
  <//>
<//>`;

function Checks({ checks, query }) {
  const isQuiet = (check) => check.kind === "signal" && !check.flagged;
  const row = ({ name, kind, versions }, each) => {
    const wrong = (flagged) => each.disagreements.filter((task) => task.flagged === flagged).map((task) => task.trace_id);
    return html`<tr key=${`${kind} ${name} ${each.version}`}>
      <td>
        <div class="line">
          <a href=${link("/runs", query, { [kind === "signal" ? "signal" : "failed_score"]: name })}>${name}</a>
          <span class="soft small">${kind}${versions.length > 1 && ` ${each.version ?? ""}${each === versions[0] ? ", newest" : ""}`}</span>
          ${!each.checked && html`<${Badge} tone="waste" title="Fewer than 20 drawn reviews say whether it can be trusted">unchecked<//>`}
        </div>
        <${Disagreements} groups=${{ "False alarms": wrong(true), "Missed failures": wrong(false) }} />
      </td>
      <${Cell} text=${percent(each.flagged / each.tasks)} under="${count(each.flagged)} of ${count(each.tasks)}" />
      <${Cell} text=${count(each.reviewed)} under=${each.hand_picked && "hand-picked"} />
      <${Share} value=${each.precision} interval=${each.precision_interval} />
      <${Share} value=${each.recall} interval=${each.recall_interval} />
      <${Kappa} of=${each} />
    </tr>`;
  };
  const [quiet, shown] = [checks.filter(isQuiet), checks.filter((check) => !isQuiet(check))];
  return html`<${Card} title="Can the checks be trusted?" kind="flush">
    ${shown.length > 0 && html`<${Table} columns=${["Check", "Flagged", "Reviews", "Precision", "Recall", "Kappa"]}>
      ${shown.flatMap((check) => check.versions.map((each) => row(check, each)))}
    <//>`}
    <p class="footnote">
      Precision is the share of flagged tasks that really failed, and recall the share of failures that were flagged.
      ${" Kappa is 1 for full agreement, and 0 for that of chance. Under each is its 95% interval."}
      ${quiet.length > 0 && ` These signals flagged nothing: ${quiet.map((check) => check.name).join(", ")}.`}
    </p>
  <//>`;
}

const Reviewers = ({ pairs }) => html`<${Card} title="Do the reviewers agree?" kind="flush">
  <${Table} columns=${["Reviewers", "Tasks", "Agreement", "Kappa"]}>
    ${pairs.map((pair) => html`<tr key=${pair.reviewers.join()}>
      <td>${pair.reviewers.join(" and ")}<${Disagreements} groups=${{ Disagreements: pair.disagreements }} /></td>
      <${Cell} text=${count(pair.tasks)} /><${Cell} text=${percent(pair.agreement)} /><${Kappa} of=${pair} />
    </tr>`)}
  <//>
<//>`;

function Queues() {
  const { data } = useData("/api/review-queues", 15);
  return data?.queues.length > 0 && html`<${Card} title="Queues" kind="flush">
    <${Table} columns=${["Drawn", "Tasks", "Reviewed", "Skipped", "Waiting"]}>
      ${data.queues.map((queue) => html`<tr key=${queue.id}>
        <td><a class="whole-row" href="/review/${queue.id}"><${Time} at=${queue.drawn_at} /></a> <span class="soft">${queue.services.join(", ")}</span></td>
        ${[queue.size, queue.reviewed, queue.skipped, left(queue)].map((value) => html`<${Cell} text=${count(value)} />`)}
      </tr>`)}
    <//>
  <//>`;
}

/** [a button, what came of it]. */
function useImport() {
  const [result, setResult] = useState(null);
  const [reviewer] = useReviewer();
  const chooser = useRef();
  async function upload({ target }) {
    const [file] = target.files;
    try {
      const { stored, unanswered } = await send("POST", link("/api/reviews.csv", "", { reviewer: reviewer || null }), file);
      const rest = unanswered > 0 && `Left out: ${counted(unanswered, "row")} with no verdict.`;
      setResult(html`<${Notice} tone=${stored ? "good" : "doubt"} title="Stored ${counted(stored, "review")}.">${rest}<//>`);
    } catch (error) {
      setResult(html`<${Notice} tone="bad" title="Nothing in ${file.name} was stored.">${faultOf(error)}<//>`);
    }
    target.value = "";
  }
  const button = html`<button onClick=${() => chooser.current.click()}>Import CSV</button>
    <input type="file" accept=".csv,.tsv,.txt" hidden ref=${chooser} onChange=${upload} />`;
  return [button, result];
}

export function ReviewPage({ query: whole }) {
  useTitle("Review");
  const query = only(whole, SCOPE);
  const asked = windowed(query);
  const { data, error, stale } = useData(`/api/outcome?${asked}`);
  const facets = useData(`/api/facets?${asked}`, 15);
  const [importButton, imported] = useImport();
  if (facets.data?.any_runs === false) return html`<${SetupPage} waiting />`;
  function body() {
    if (!data) return html`<${Awaited} error=${error} action=${html`<a class="button" href="/review">Clear the filters</a>`} />`;
    if (!data.tasks) return facets.data && !facets.stale && html`<${NoRuns} query=${query} facets=${facets.data} />`;
    return html`
      <${Headline} outcome=${data} asked=${asked} />
      ${data.versions.length > 1 && html`<${Versions} versions=${data.versions} />`}
      <${Checks} checks=${data.checks} query=${query} />
      ${data.reviewers.length > 0 && html`<${Reviewers} pairs=${data.reviewers} />`}`;
  }
  return html`
    <div class="heading">
      <h1>Review</h1>
      <div class="controls">
        <a class="button" href="/api/reviews.csv?${asked}"><${Icon} name="download" />CSV</a>${viewer.mayReview && importButton}
        <${ScopeFilters} query=${query} facets=${facets.data} /><${TimeRange} query=${query} />
      </div>
    </div>
    <div class="stack outcome" aria-busy=${String(stale)}>${imported}${body()}${viewer.mayReview && html`<${Queues} />`}</div>`;
}
