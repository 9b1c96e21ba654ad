// Controls that narrow a page by changing its address.
import { isoSeconds, moment } from "../format.js";
import { go, refined } from "../navigation.js";
import { html, useState } from "../view.js";

const DAY = 86_400_000;
const RANGES = {
  "15m": "Last 15 minutes", "1h": "Last hour", "6h": "Last 6 hours", "24h": "Last 24 hours",
  "7d": "Last 7 days", "30d": "Last 30 days", "365d": "Last year",
};
const NAMES = { service: "Service", agent: "Agent", version: "Version", environment: "Environment", tenant: "Tenant" };

export const between = (first, last) => ({ since: isoSeconds(first), until: isoSeconds(last) });

const instant = (text) => (/^\d{4}-/.test(text) ? Date.parse(/T[\d:.]+$/.test(text) ? `${text}Z` : text) : NaN);
const spoken = (text) => (instant(text) ? moment(instant(text)) : `${text} ago`);

/** The query for the API, which has no default window. */
export function windowed(query) {
  const bounded = new URLSearchParams(query);
  const end = instant(query.get("until"));
  if (!query.get("since")) bounded.set("since", end ? isoSeconds(end - DAY) : "24h");
  return bounded;
}

function CustomRange({ query, close }) {
  const local = (ms) => new Date(ms - new Date(ms).getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
  const [last] = useState(() => instant(query.get("until")) || Date.now() + 60_000);
  const first = instant(query.get("since")) || last - DAY;
  function apply(event) {
    event.preventDefault();
    const [from, to] = [...new FormData(event.target).values()].map((text) => new Date(text).getTime());
    go(refined(query, between(Math.min(from, to), Math.max(from, to))));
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
    if (Object.hasOwn(RANGES, value)) go(refined(query, { since: value, until: null }));
  }
  return html`
    <select aria-label="Time range" value=${editing ? "custom" : preset ? since : "own"} onChange=${choose}>
      ${!preset && html`<option value="own">${spoken(since)} – ${until ? spoken(until) : "now"}</option>`}
      ${Object.entries(RANGES).map(([value, name]) => html`<option key=${value} value=${value}>${name}</option>`)}
      <option key="custom" value="custom">Custom range…</option>
    </select>
    ${editing && html`<${CustomRange} query=${query} close=${() => setEditing(false)} />`}`;
}

/** `options` is a list of [value, name]. A value that only the address knows is offered too. */
export function Choice({ query, name, label, options }) {
  const chosen = query.get(name) ?? "";
  const all = !chosen || options.some(([value]) => value === chosen) ? options : [[chosen, chosen], ...options];
  return html`<select class=${chosen ? "set" : ""} aria-label=${label} value=${chosen}
    onChange=${(event) => go(refined(query, { [name]: event.target.value || null }))}>
    <option value="">${chosen ? `Any ${label.toLowerCase()}` : label}</option>
    ${all.map(([value, text]) => html`<option key=${value} value=${value}>${text}</option>`)}
  </select>`;
}

/** A filter with nothing to choose between is left out. */
export function ScopeFilters({ query, facets }) {
  return Object.entries(NAMES).map(([name, label]) => {
    const values = facets?.values[name] ?? [];
    const options = values.map((value) => [value, value]);
    const useful = query.get(name) || values.length > 1;
    return useful && html`<${Choice} key=${name} query=${query} name=${name} label=${label} options=${options} />`;
  });
}
