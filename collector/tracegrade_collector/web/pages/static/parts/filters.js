// Controls that narrow a page by changing its address.
import { useData } from "../data.js";
import { isoSeconds, moment } from "../format.js";
import { link, only, pick } from "../navigation.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../view.js";

const DAY = 86_400_000;
const FOUND = 8;
const RANGES = {
  "15m": "Last 15 minutes", "1h": "Last hour", "6h": "Last 6 hours", "24h": "Last 24 hours",
  "7d": "Last 7 days", "30d": "Last 30 days", "365d": "Last year", all: "All time",
};
const HOURS = { s: 1 / 3600, m: 1 / 60, h: 1, d: 24, w: 168 };
const NAMES = { service: "Service", agent: "Agent", version: "Version", environment: "Environment", tenant: "Tenant" };

export const between = (first, last) => ({ since: isoSeconds(first), until: isoSeconds(last) });

const instant = (text) => (/^\d{4}-/.test(text) ? Date.parse(/T[\d:.]+$/.test(text) ? `${text}Z` : text) : NaN);
const spoken = (text) => (text === "all" ? "The start" : instant(text) ? moment(instant(text)) : `${text} ago`);

/** A time for a time, and an age for an age. */
function dayBefore(until) {
  if (instant(until)) return isoSeconds(instant(until) - DAY);
  const age = /^(\d+(?:\.\d+)?) ?([smhdw])$/.exec(until.trim().toLowerCase());
  return `${age ? +(age[1] * HOURS[age[2]] + 24).toFixed(3) : 24}h`;
}

/** The query for the API, which has no default window. */
export function windowed(query) {
  const bounded = new URLSearchParams(query);
  if (!query.get("since")) bounded.set("since", dayBefore(query.get("until") ?? ""));
  return bounded;
}

function CustomRange({ query, close }) {
  const local = (ms) => new Date(ms - new Date(ms).getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
  const [last] = useState(() => instant(query.get("until")) || Date.now() + 60_000);
  const first = instant(query.get("since")) || last - DAY;
  function apply(event) {
    event.preventDefault();
    const [from, to] = [...new FormData(event.target).values()].map((text) => new Date(text).getTime());
    pick(query, between(Math.min(from, to), Math.max(from, to)));
    close();
  }
  return html`<form class="range" onSubmit=${apply}>
    <input type="datetime-local" name="from" aria-label="From" required defaultValue=${local(first)} />
    <input type="datetime-local" name="to" aria-label="To" required defaultValue=${local(last)} />
    <button>Apply</button>
  </form>`;
}

export function TimeRange({ query }) {
  const [editing, setEditing] = useState(false);
  const since = windowed(query).get("since");
  const until = query.get("until");
  const preset = !until && Object.hasOwn(RANGES, since);
  function choose({ target: { value } }) {
    setEditing(value === "custom");
    if (Object.hasOwn(RANGES, value)) pick(query, { since: value, until: null });
  }
  return html`
    <select aria-label="Time range" value=${editing ? "custom" : preset ? since : "own"} onChange=${choose}>
      ${!preset && html`<option value="own">${!until && instant(since) ? `Since ${spoken(since)}` : `${spoken(since)} – ${until ? spoken(until) : "now"}`}</option>`}
      ${Object.entries(RANGES).map(([value, name]) => html`<option key=${value} value=${value}>${name}</option>`)}
      <option key="custom" value="custom">Custom range…</option>
    </select>
    ${editing && html`<${CustomRange} query=${query} close=${() => setEditing(false)} />`}`;
}

/** Stands in for a menu that cannot list every value. `suggestions` is the route that finds them, if there is one. */
function OtherValue({ label, suggestions, choose, close }) {
  const box = useRef();
  const [typed, setTyped] = useState("");
  const [sought, setSought] = useState("");
  useLayoutEffect(() => box.current.focus(), []);
  useEffect(() => {
    const timer = setTimeout(() => setSought(typed.trim()), 150);
    return () => clearTimeout(timer);
  }, [typed]);
  const { data, error, stale } = useData(suggestions && `${suggestions}&limit=${FOUND + 1}&containing=${encodeURIComponent(sought)}`, 0);
  const found = data?.values ?? [];
  function submit(event) {
    event.preventDefault();
    const value = typed.trim();
    if (value) choose(!stale && sought === value && found.length === 1 ? found[0] : value);
  }
  const note = error ? "The values could not be loaded." : found.length > FOUND ? "There are more. Type to narrow them." : data && !found.length && "None in this time range.";
  return html`<form class="finder" onSubmit=${submit} onKeyDown=${(event) => event.key === "Escape" && close()}
    onfocusout=${(event) => event.currentTarget.contains(event.relatedTarget) || close()}>
    <input ref=${box} aria-label="Find ${label.toLowerCase()}" placeholder="${label}…" value=${typed} onInput=${(event) => setTyped(event.target.value)} />
    ${suggestions && html`<div class="card" aria-busy=${String(stale)} onMouseDown=${(event) => event.preventDefault()}>
      ${found.slice(0, FOUND).map((value) => html`
        <button key=${value} type="button" class="quiet" onClick=${() => choose(value)}><span class="clipped" dir="auto">${value}</span></button>`)}
      ${note && html`<p class="soft small">${note}</p>`}
    </div>`}
  </form>`;
}

/** `options` is a list of [value, name], and `incomplete` says that there may be others. A value that only the address knows is offered too. */
export function Choice({ query, name, label, options, incomplete = false, suggestions }) {
  const [finding, setFinding] = useState(false);
  const chosen = query.get(name) ?? "";
  const all = !chosen || options.some(([value]) => value === chosen) ? options : [[chosen, chosen], ...options];
  function choose(value) {
    setFinding(false);
    pick(query, { [name]: value || null });
  }
  if (finding) return html`<${OtherValue} label=${label} suggestions=${suggestions} choose=${choose} close=${() => setFinding(false)} />`;
  return html`<select class=${chosen ? "set" : ""} aria-label=${label} value=${chosen}
    onChange=${({ target }) => (incomplete && target.selectedIndex === 1 ? setFinding(true) : choose(target.value))}>
    <option value="">${chosen ? `Any ${label.toLowerCase()}` : label}</option>
    ${incomplete && html`<option key="">Not all are listed. Find another…</option>`}
    ${all.map(([value, text]) => html`<option key=${value} value=${value}>${text}</option>`)}
  </select>`;
}

/** A menu of the values that the time range's runs have. */
export const FacetChoice = ({ query, facets, name, label, first = [], text = (value) => value }) => html`
  <${Choice} query=${query} name=${name} label=${label} options=${[...first, ...(facets?.values[name] ?? []).map((value) => [value, text(value)])]}
    incomplete=${facets?.incomplete.includes(name)} suggestions=${link("/api/facet-values", only(windowed(query), ["since", "until"]), { name })} />`;

/** A filter with nothing to choose between is left out. */
export function ScopeFilters({ query, facets }) {
  return Object.entries(NAMES).map(([name, label]) => {
    const useful = query.get(name) || facets?.values[name].length > (facets?.incomplete.includes(name) ? 0 : 1);
    return useful && html`<${FacetChoice} key=${name} query=${query} facets=${facets} name=${name} label=${label} />`;
  });
}
