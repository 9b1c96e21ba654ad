// The search box of the runs list, and the filters that have no control of their own.
import { go, refined } from "../navigation.js";
import { html, useEffect, useLayoutEffect, useRef } from "../view.js";
import { Icon } from "./icons.js";

const FIELD = /(?<=^|\s)(user|tenant|session|service|agent|version|environment|tool|signal|failed_score|meta\.[^\s:]+):("[^"]*"|\S+)/g;

/** `user:ana meta.plan:gold refund` becomes two filters and a text. */
function changesFor(typed, query) {
  const changes = { metadata: query.getAll("metadata") };
  const text = typed.replace(FIELD, (_, key, quoted) => {
    const value = quoted.replace(/^"(.*)"$/, "$1");
    if (key.startsWith("meta.")) changes.metadata.push(`${key.slice(5)}=${value}`);
    else changes[key] = value;
    return "";
  });
  return { ...changes, metadata: [...new Set(changes.metadata)], q: text.trim() || null };
}

export function Search({ query }) {
  const box = useRef();
  const text = query.get("q") ?? "";
  useLayoutEffect(() => {
    box.current.value = text;
  }, [text]);
  useEffect(() => {
    function focus(event) {
      if (event.key !== "/" || event.target.matches("input, select")) return;
      event.preventDefault();
      box.current.select();
    }
    addEventListener("keydown", focus);
    return () => removeEventListener("keydown", focus);
  }, []);
  function submit(event) {
    event.preventDefault();
    const typed = box.current.value.trim();
    if (/^[0-9a-f]{32}$/i.test(typed)) return go(`/runs/${typed.toLowerCase()}`);
    const changes = changesFor(typed, query);
    box.current.value = changes.q ?? "";
    go(refined(query, changes));
  }
  return html`<form class="search" role="search" onSubmit=${submit}>
    <${Icon} name="search" />
    <input ref=${box} type="search" aria-label="Search runs" placeholder="Text, a trace id, user:ana or meta.plan:gold"
      onInput=${(event) => text && !event.target.value && submit(event)} />
    <kbd aria-hidden="true">/</kbd>
  </form>`;
}

export function Chips({ query }) {
  const chips = [...query].filter(([key]) => ["user", "session", "path", "metadata", "failed_score", "topic"].includes(key));
  const without = (key, value) => refined(query, { [key]: query.getAll(key).filter((other) => other !== value) });
  return chips.map(([key, value]) => html`
    <a key=${key + value} class="chip" href=${without(key, value)} title="Remove this filter">
      <span class="clipped"><b>${key}</b> ${key === "path" ? value.replaceAll(",", " › ") || "no tool" : key === "topic" ? value.slice(0, 8) : value}</span>
      <${Icon} name="failed" />
    </a>`);
}
