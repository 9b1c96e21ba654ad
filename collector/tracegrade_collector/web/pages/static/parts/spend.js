// Spend and waste by tool, model, version and tenant.
import { useData } from "../data.js";
import { count, counted, money, percent } from "../format.js";
import { html } from "../view.js";
import { Awaited, Card, Figure } from "./basics.js";
import { Icon } from "./icons.js";

const ROWS = 6;
const NOTES = { tool: "A tool's spend is that of asking for it. Its waste also includes carrying it in later prompts." };

function Row({ by, row, most, runs }) {
  const { name, cost, waste, unpriced_share: gap } = row;
  const width = (amount) => ({ width: `${most ? Math.min(100, (100 * amount) / most) : 0}%` });
  const label = name ?? "(none)";
  return html`<tr>
    <td class="grow">
      ${name && by !== "model"
        ? html`<a class="whole-row clipped" dir="auto" title=${name} href=${runs({ [by]: name, sort: "waste_in_task" })}>${label}</a>`
        : html`<span class="clipped ${name ? "" : "soft"}" dir="auto" title=${name}>${label}</span>`}
      <span class="share"><i style=${width(cost)}></i><i class="waste" style=${width(waste)}></i></span>
    </td>
    <td class="number soft">${count(row.runs ?? row.calls)}</td>
    <td class="number">
      <${Figure} text=${money(cost)} />${gap > 0 && cost !== null && html`<small class="doubt">${percent(gap)} unpriced</small>`}
    </td>
    <td class="number ${waste ? "waste" : "soft"}"><${Figure} text=${money(waste)} /></td>
  </tr>`;
}

function Breakdown({ by, asked, runs }) {
  const { data, error, stale } = useData(`/api/cost?${asked}&by=${by}&limit=${ROWS}`, 15);
  const rows = data?.rows ?? [];
  const most = Math.max(...rows.map(({ cost, waste }) => Math.max(cost, waste)));
  const hidden = data && data.groups - rows.length;
  const judges = by === "model" && data?.judges.reduce((sum, paid) => sum + paid.cost, 0);
  const download = html`<a class="line small" aria-label="Spend by ${by} as CSV" href="/api/cost.csv?${asked}&by=${by}&limit=50000">
    <${Icon} name="download" />CSV
  </a>`;
  return html`<${Card} title="By ${by}" kind="flush breakdown" aside=${rows.length > 0 && download}>
    ${!data && html`<${Awaited} error=${error} />`}
    ${data && !rows.length && html`<p class="blank">No ${by} was called in this time range.</p>`}
    ${rows.length > 0 && html`<table aria-busy=${String(stale)}>
      <thead><tr>
        <th>Name</th><th class="number">${rows[0].runs === null ? "Calls" : "Runs"}</th>
        <th class="number" title=${NOTES[by]}>Spend</th><th class="number" title=${NOTES[by]}>Waste</th>
      </tr></thead>
      <tbody>${rows.map((row) => html`<${Row} key=${row.name} by=${by} row=${row} most=${most} runs=${runs} />`)}</tbody>
    </table>`}
    ${hidden > 0 && html`<p class="footnote">The CSV has ${counted(hidden, `more ${by}`)}.</p>`}
    ${judges > 0 && html`<p class="footnote">Apart from this, the collector's judges spent ${money(judges)} in all.</p>`}
  <//>`;
}

export const SpendBreakdowns = ({ asked, runs }) => html`<div class="breakdowns">
  ${["tool", "model", "version", "tenant"].map((by) => html`<${Breakdown} key=${by} by=${by} asked=${asked} runs=${runs} />`)}
</div>`;
