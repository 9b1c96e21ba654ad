// The search box of the runs list, and the filters that have no control of their own.
import { fetchText } from "../data.js";
import { go, refined, unentered, without } from "../navigation.js";
import { html, useEffect, useLayoutEffect, useRef } from "../view.js";
import { Notice } from "./basics.js";
import { Icon } from "./icons.js";

// A phrase in quotes, or a filter that is spelled so that it cannot be text. The collector reads everything else.
const TERM = /(?<!\S)(?:["“„][^"“”„]*["”“]|(user|tenant|session|service|agent|version|environment|tool|signal|failed_score|meta\.[^\s:]+):("[^"]*"|[^\s"“„]+))(?!\S)/g;
const LISTS = ["tool", "signal", "metadata"]; // a run can have several of each

/** `user:ana meta.plan:gold refund` becomes two filters and a text. */
function changesFor(typed, query) {
  const changes = {};
  const keys = [...typed.matchAll(TERM)].map(([, key]) => key);
  const pieces = typed.replace(TERM, (term, typedKey, quoted) => {
    if (!typedKey) return term;
    const given = (typedKey === "signal" ? quoted.toLowerCase() : quoted).replace(/^"(.*)"$/, "$1");
    const [key, value] = typedKey.startsWith("meta.") ? ["metadata", `${typedKey.slice(5)}=${given}`] : [typedKey, given];
    if (LISTS.includes(key)) changes[key] = [...new Set([...(changes[key] ?? query.getAll(key)), value])];
    else if (keys.indexOf(key) === keys.lastIndexOf(key)) changes[key] = value;
    else return term;
    return "\0";
  }).split("\0").map((piece) => piece.trim()).filter(Boolean);
  // Words on both sides of a filter are not one phrase.
  const apart = pieces.map((piece) => (pieces.length > 1 && !/["“„:]/.test(piece) ? `"${piece}"` : piece));
  return { ...changes, q: apart.join(" ") || null };
}

/** Users and sessions have ids of this shape too. */
async function isTrace(text) {
  if (!/^[0-9a-f]{32}$/i.test(text)) return false;
  return fetchText(`/api/runs/${text}`).then(() => true, (error) => !/not known/.test(error.message));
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
  function enter() {
    const changes = changesFor(box.current.value.trim(), query);
    box.current.value = changes.q ?? "";
    return changes;
  }
  useLayoutEffect(() => {
    unentered.changes = enter;
    return () => (unentered.changes = null);
  });
  async function submit(event) {
    event.preventDefault();
    const typed = box.current.value.trim();
    if (await isTrace(typed)) return go(`/runs/${typed.toLowerCase()}`);
    go(refined(query, enter()));
  }
  return html`<form class="search" role="search" onSubmit=${submit}>
    <${Icon} name="search" />
    <input ref=${box} type="search" aria-label="Search runs" placeholder='A phrase, "one" "another", an id or user:ana'
      onInput=${(event) => text && !event.target.value && submit(event)} />
    <kbd aria-hidden="true">/</kbd>
  </form>`;
}

export const SearchNote = ({ note }) => note && html`<${Notice} title="Not everything was searched.">${note.replaceAll("`", "")}<//>`;

/** Where a phrase finds nothing, its words may have been meant one by one. */
export function WordsApart({ query }) {
  const text = query.get("q") ?? "";
  const words = text.split(/\s+/);
  if (words.length < 2 || words.length > 8 || /["“„:]/.test(text)) return null;
  return html`<a class="button primary" href=${refined(query, { q: words.map((word) => `"${word}"`).join(" ") })}>Find these words in any order</a>`;
}

export function Chips({ query }) {
  // A menu shows only the first of its values.
  const isFurther = (key, value) => ["tool", "signal", "flag"].includes(key) && value !== query.get(key);
  const chips = [...query].filter(([key, value]) => ["user", "session", "path", "metadata", "failed_score", "topic"].includes(key) || isFurther(key, value));
  return chips.map(([key, value]) => html`
    <a key=${key + value} class="chip" href=${without(query, key, value)} title="Remove this filter">
      <span class="clipped"><b>${key}</b> ${key === "path" ? value.replaceAll(",", " › ") || "no tool" : key === "topic" ? value.slice(0, 8) : value}</span>
      <${Icon} name="failed" />
    </a>`);
}
