// The list of runs.
import { useData } from "../data.js";
import { compact, count, counted, duration, money } from "../format.js";
import { link, refined, useTitle } from "../navigation.js";
import { Awaited, Empty, Figure, Path, Time } from "../parts/basics.js";
import { NoRuns, OutsideRange } from "../parts/elsewhere.js";
import { Choice, FacetChoice, ScopeFilters, TimeRange, windowed } from "../parts/filters.js";
import { Icon } from "../parts/icons.js";
import { FLAGS, RunMarks, Verdict } from "../parts/marks.js";
import { Chips, Search, SearchNote } from "../parts/search.js";
import { signalName } from "../parts/signals.js";
import { html, useRef, useState } from "../view.js";
import { SetupPage } from "./setup.js";

const OUTCOMES = [["true", "No error"], ["false", "Error"]];
const FIGURES = [
  { sort: "retries_in_task", name: "Retries", text: (run) => count(run.inTask.retries), wasteful: (run) => run.inTask.retries, spare: true },
  { sort: "input_tokens", name: "Tokens in", text: (run) => compact(run.input_tokens), spare: true },
  { sort: "duration_ms", name: "Time", text: (run) => duration(run.duration_ms), spare: true },
  { sort: "cost_total", name: "Cost", text: (run) => money(run.cost.total) },
  { sort: "waste_in_task", name: "Waste", text: (run) => money(run.inTask.waste), wasteful: (run) => run.inTask.waste },
];

function SortHead({ query, sort, name, kind }) {
  const current = (query.get("sort") ?? "started_at") === sort;
  const ascending = query.get("order") === "asc";
  return html`<th class=${kind} aria-sort=${current ? (ascending ? "ascending" : "descending") : null}>
    <a href=${refined(query, { sort, order: current && !ascending ? "asc" : null })}>${name}</a>
  </th>`;
}

function Row({ run }) {
  const tone = (wasteful) => (wasteful ? (wasteful(run) ? "waste" : "faint") : "");
  return html`<tr>
    <td class="status"><${Verdict} run=${run} reviewed=${run.reviewed} /></td>
    <td class="grow">
      <div class="line">
        <a class="whole-row clipped" dir="auto" href="/runs/${run.trace_id}">${run.input || `Run ${run.trace_id.slice(0, 8)}`}</a>
        <${RunMarks} run=${run} scores />
      </div>
      <div class="line">
        ${run.error ? html`<span class="clipped bad small">${run.error}</span>` : html`<${Path} tools=${run.path} most=${5} />`}
      </div>
      <small class="when-narrow"><${Time} at=${run.started_at} seconds /></small>
    </td>
    <td class="who spare">
      <div class="clipped">${run.agent ?? run.service}</div>
      <small class="clipped">${[run.version, run.user ?? run.tenant].filter(Boolean).join(" · ")}</small>
    </td>
    <td class="when"><${Time} at=${run.started_at} seconds /></td>
    ${FIGURES.map(({ text, wasteful, spare }) => html`
      <td class="number ${tone(wasteful)} ${spare ? "spare" : ""}"><${Figure} text=${text(run)} /></td>`)}
  </tr>`;
}

function moveBetweenRows(event) {
  const row = event.target.closest("tbody tr");
  const next = { ArrowDown: row?.nextElementSibling, ArrowUp: row?.previousElementSibling }[event.key];
  if (!next) return;
  event.preventDefault();
  next.querySelector("a").focus();
}

/** Rows do not move under a reader's eyes, pointer or focus: then an update waits behind a button. */
function useSteady(page, address, table) {
  const shown = useRef({});
  const [, redraw] = useState();
  const ids = (of) => of.runs.map((run) => run.trace_id).join();
  const inUse = scrollY > 0 || table.current?.matches(":hover, :focus-within");
  if (shown.current.address !== address || !inUse || ids(shown.current.page) === ids(page)) shown.current = { page, address };
  const catchUp = () => redraw((shown.current = { page, address }));
  return [shown.current.page, shown.current.page !== page && catchUp];
}

function Pager({ query, page }) {
  const offset = Number(query.get("offset"));
  const size = Number(query.get("limit") ?? 50);
  const to = (name, at) =>
    at === null
      ? html`<span class="button" aria-disabled="true">${name}</span>`
      : html`<a class="button" href=${refined(query, { offset: at || null })} onClick=${() => scrollTo(0, 0)}>${name}</a>`;
  return html`<nav class="pager" aria-label="Pages of runs">
    <span>${count(offset + 1)}–${count(offset + page.runs.length)}${page.total !== null && ` of ${count(page.total)}`}</span>
    ${to("Previous", offset ? Math.max(0, offset - size) : null)}${to("Next", page.next_offset)}
  </nav>`;
}

function Table({ query, latest, stale }) {
  const table = useRef();
  const [page, catchUp] = useSteady(latest, `${query} ${stale}`, table);
  return html`<div class="card flush runs" aria-busy=${String(stale)}>
    ${catchUp && html`<button class="primary floating" onClick=${catchUp}>Show new runs</button>`}
    <table onKeyDown=${moveBetweenRows}>
      <thead><tr>
        <th class="status"><span class="unseen">Outcome</span></th><th>Request and path</th><th class="spare">Agent</th>
        <${SortHead} query=${query} sort="started_at" name="Started" kind="when" />
        ${FIGURES.map(({ sort, name, spare }) => html`
          <${SortHead} query=${query} sort=${sort} name=${name} kind="number ${spare ? "spare" : ""}" />`)}
      </tr></thead>
      <tbody ref=${table}>${page.runs.map((run) => html`<${Row} key=${run.trace_id} run=${{ ...run, inTask: page.in_task[run.trace_id], reviewed: page.reviewed[run.trace_id] }} />`)}</tbody>
    </table>
    <${Pager} query=${query} page=${page} />
  </div>`;
}

export function RunsPage({ query }) {
  useTitle("Runs");
  const filters = (path) => link(path, windowed(query), { sort: null, order: null, offset: null, limit: null });
  const { data, error, stale } = useData(`/api/runs?${windowed(query)}`);
  const empty = data && !data.runs.length;
  const facets = useData(filters("/api/facets"), empty ? 4 : 15);
  if (empty && facets.data?.any_runs === false) return html`<${SetupPage} waiting />`;
  function body() {
    if (!data) return html`<${Awaited} error=${error} action=${html`<a class="button" href="/runs">Clear the filters</a>`} />`;
    if (!empty) return html`<${Table} query=${query} latest=${data} stale=${stale} />`;
    if (!facets.data || facets.stale || stale) return html`<${Awaited} error=${facets.error} />`;
    if (data.total === 0) return html`<${NoRuns} query=${query} facets=${facets.data} partly=${Boolean(data.search_note)} />`;
    return html`<${Empty} title="The list ends before this page"><a class="button" href=${refined(query, {})}>First page</a><//>`;
  }
  const flags = Object.entries(FLAGS).map(([flag, [name]]) => [flag, name]);
  return html`
    <div class="heading">
      <h1>Runs ${data && html`<small>${data.total === null ? "over 10,000 matches" : counted(data.total, "match", "matches")}</small>`}</h1>
      <div class="controls">
        <a class="button" href=${filters("/api/runs.csv")}><${Icon} name="download" />CSV</a>
        <a class="button" href=${filters("/api/runs.jsonl")}><${Icon} name="download" />JSON lines</a>
        <${TimeRange} query=${query} />
      </div>
    </div>
    <div class="stack">
      <div class="controls">
        <${Search} query=${query} />
        <${Choice} query=${query} name="ok" label="Outcome" options=${OUTCOMES} />
        <${FacetChoice} query=${query} facets=${facets.data} name="signal" label="Signal" first=${[["any", "with a signal"]]} text=${signalName} />
        <${Choice} query=${query} name="flag" label="Flag" options=${flags} />
        <${FacetChoice} query=${query} facets=${facets.data} name="tool" label="Tool" />
        <${ScopeFilters} query=${query} facets=${facets.data} />
        <${Chips} query=${query} />
      </div>
      ${data && !empty && !facets.stale && html`<${OutsideRange} query=${query} facets=${facets.data} />`}
      ${data && !stale && html`<${SearchNote} note=${data.search_note} />`}
      ${body()}
    </div>`;
}
