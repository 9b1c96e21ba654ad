// Points to the runs that a time window misses.
import { counted, moment } from "../format.js";
import { link, only, refined } from "../navigation.js";
import { html } from "../view.js";
import { Empty, Notice } from "./basics.js";
import { between } from "./filters.js";

const MINUTE = 60_000;

function offer(query, { runs, first, last }) {
  const [from, to] = [first, last].map((time) => Math.floor(Date.parse(time) / MINUTE) * MINUTE);
  return {
    runs: `${runs > 50_000 ? "About " : ""}${counted(runs, "run")}`,
    when: from === to ? `on ${moment(from)}` : `between ${moment(from)} and ${moment(to)}`,
    button: html`<a class="button primary" href=${refined(query, between(from, to + MINUTE))}>Show that range</a>`,
  };
}

export function OldArrivals({ query, facets }) {
  if (!facets?.elsewhere) return null;
  const { runs, when, button } = offer(query, facets.elsewhere);
  return html`<${Notice} title="${runs} from before this time range arrived in the last hour." action=${button}>
    They started ${when}.
  <//>`;
}

export function NoRuns({ query, facets }) {
  if (facets.elsewhere) {
    const { runs, when, button } = offer(query, facets.elsewhere);
    return html`<${Empty} title="No runs in this time range"><p>${runs} started ${when}.</p>${button}<//>`;
  }
  return html`<${Empty} title="No run matches these filters">
    <p>None does in any other time range either.</p>
    <a class="button" href=${link(location.pathname, only(query, ["since", "until"]))}>Clear the filters</a>
  <//>`;
}
