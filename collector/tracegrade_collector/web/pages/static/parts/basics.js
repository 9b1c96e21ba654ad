// Small pieces that every page uses.
import { UNKNOWN, moment, sentence } from "../format.js";
import { without } from "../navigation.js";
import { html, useState } from "../view.js";
import { Icon } from "./icons.js";

export const Card = ({ title, aside, kind = "", children }) => html`
  <section class="card ${kind}">
    ${title && html`<header><h2>${title}</h2>${aside}</header>`}
    ${children}
  </section>`;

export const Tile = ({ label, value, tone = "", children }) => html`
  <div class="tile">
    <dt>${label}</dt>
    <dd class="value ${value === UNKNOWN ? "unknown" : tone}">${value}</dd>
    <dd class="note">${children}</dd>
  </div>`;

export const Notice = ({ tone = "info", title, action, children }) => html`
  <div class="notice ${tone}" role="status">
    <p><strong>${title}</strong> ${children}</p>
    ${action}
  </div>`;

export const Empty = ({ title, children }) => html`<div class="card empty"><h2>${title}</h2>${children}</div>`;

function WrongFilter({ query, name, value, problem }) {
  const shown = value ? `“${value.length > 40 ? `${value.slice(0, 40)}…` : value}”` : "empty";
  const drop = html`<a class="button" href=${without(query, name, value)}>Drop this filter</a>`;
  return html`<${Notice} tone="bad" title="The filter “${name}” cannot be ${shown}." action=${drop}>${sentence(problem)}<//>`;
}

/** What stands in for data that is not there yet, or could not be had. */
export function Awaited({ error, action }) {
  if (!error) return html`<p class="loading" role="status">Loading…</p>`;
  const query = new URLSearchParams(location.search);
  const wrong = error.parameters?.find(({ name, value }) => query.has(name, value));
  if (wrong) return html`<${WrongFilter} query=${query} ...${wrong} />`;
  const title = error.status ? "This could not be loaded." : "The collector cannot be reached.";
  return html`<${Notice} tone="bad" title=${title} action=${action}>${error.status && sentence(error.message)}<//>`;
}

export const Badge = ({ tone = "", title, children }) => html`<span class="badge ${tone}" title=${title}>${children}</span>`;

export const Figure = ({ text }) => (text === UNKNOWN ? html`<span class="unknown">${text}</span>` : text);

export const Time = ({ at, seconds }) => html`<time datetime=${at} title=${at}>${moment(at, { seconds })}</time>`;

export function Outcome({ ok, words }) {
  const [name, word] = ok ? ["ok", words[0]] : ok === false ? ["failed", words[1]] : ["unknown", words[2]];
  return html`<span class="mark ${name}" role="img" aria-label=${word} title=${word}><${Icon} name=${name} /></span>`;
}

/** Tools in order, with repeats folded. */
export function Path({ tools, most = 12 }) {
  const groups = [];
  for (const tool of tools) {
    if (groups.at(-1)?.tool === tool) groups.at(-1).times += 1;
    else groups.push({ tool, times: 1 });
  }
  if (!groups.length) return html`<span class="path soft">no tool</span>`;
  const hidden = groups.slice(most).reduce((sum, group) => sum + group.times, 0);
  return html`<span class="path">
    ${groups.slice(0, most).map(({ tool, times }) => html`<code>${tool}${times > 1 && html` <b>×${times}</b>`}</code>`)}
    ${hidden > 0 && html`<span class="soft">+${hidden}</span>`}
  </span>`;
}

export function CopyButton({ text, label }) {
  const [done, setDone] = useState(false);
  if (!navigator.clipboard) return null; // plain HTTP beyond loopback
  async function copy() {
    await navigator.clipboard.writeText(text);
    setDone(true);
    setTimeout(() => setDone(false), 1500);
  }
  return html`<button class="quiet copy" aria-label=${label} title=${label} onClick=${copy}>
    <${Icon} name=${done ? "ok" : "copy"} />
  </button>`;
}

/** Draws its content only once it is opened. */
export function Fold({ summary, kind = "", children }) {
  const [opened, setOpened] = useState(false);
  return html`<details class=${kind} onToggle=${() => setOpened(true)}>
    <summary><${Icon} name="next" />${summary}</summary>
    ${opened && children}
  </details>`;
}
