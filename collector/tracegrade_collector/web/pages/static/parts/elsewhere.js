// Points to the runs that a time window misses.
import { counted, moment } from "../format.js";
import { link, only, refined } from "../navigation.js";
import { html } from "../view.js";
import { Empty, Notice } from "./basics.js";
import { between } from "./filters.js";
import { WordsApart } from "./search.js";

const MINUTE = 60_000;

function offer(query, { runs, first, last }) {
  const [from, to] = [first, last].map((time) => Math.floor(Date.parse(time) / MINUTE) * MINUTE);
  return {
    runs: `${runs > 50_000 ? "About " : ""}${counted(runs, "run")}`,
    when: from === to ? `on ${moment(from)}` : `between ${moment(from)} and ${moment(to)}`,
    button: html`<a class="button primary" href=${refined(query, between(from, to + MINUTE))}>Show that range</a>`,
  };
}

function OldArrivals({ query, extent }) {
  const { runs, when, button } = offer(query, extent);
  return html`<${Notice} title="${runs} from before this time range arrived in the last hour." action=${button}>
    They started ${when}.
  <//>`;
}

function DatedAhead({ query, extent }) {
  const { runs, when, button } = offer(query, extent);
  return html`<${Notice} title="This time range leaves out ${runs.toLowerCase()} dated in the future," action=${button}>
    ${when}. A sender's clock may be wrong.
  <//>`;
}

export const OutsideRange = ({ query, facets }) => html`
  ${facets?.elsewhere && html`<${OldArrivals} query=${query} extent=${facets.elsewhere} />`}
  ${facets?.ahead && html`<${DatedAhead} query=${query} extent=${facets.ahead} />`}`;

/** `partly` says that a search could not look at everything. */
export function NoRuns({ query, facets, partly }) {
  if (facets.elsewhere) {
    const { runs, when, button } = offer(query, facets.elsewhere);
    return html`<${Empty} title="No runs in this time range"><p>${runs} started ${when}.</p>${button}<//>`;
  }
  return html`<${Empty} title=${partly ? "No match in what could be searched" : "No run matches these filters"}>
    <p>${query.get("q") ? "The search found none in any other time range either, though older runs may have only the start of their texts left."
      : "None does in any other time range either."}</p>
    <${WordsApart} query=${query} />
    <a class="button" href=${link(location.pathname, only(query, ["since", "until"]))}>Clear the filters</a>
  <//>`;
}
