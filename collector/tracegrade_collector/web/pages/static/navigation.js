// The address holds all state that is worth sharing or going back to.
import { useEffect, useLayoutEffect, useState } from "./view.js";

export const SCOPE = ["since", "until", "service", "agent", "version", "environment", "tenant"];
const PAGE = /^\/(setup|topics|runs(\/[^/]+(\/conversation)?)?|(evals|review)(\/[^/]+)?)?$/;

let announce = () => {};

export function go(address, { replace = false } = {}) {
  const leaving = new URL(address, location.href).pathname !== location.pathname;
  history.replaceState({ top: scrollY }, "");
  history[replace ? "replaceState" : "pushState"](null, "", address);
  announce(leaving ? { top: 0, focus: true } : {});
}

/** `changes` has a value, a list of values or null for each key. */
export function link(path, query, changes = {}) {
  const next = new URLSearchParams(query);
  for (const [key, values] of Object.entries(changes)) {
    next.delete(key);
    for (const value of [values ?? []].flat()) next.append(key, value);
  }
  const text = next.toString().replaceAll("%3A", ":").replaceAll("%2C", ",");
  return text ? `${path}?${text}` : path;
}

/** This page with other filters, from its first row. */
export const refined = (query, changes) => link(location.pathname, query, { offset: null, ...changes });

/** This page without one value of a filter. */
export const without = (query, key, value) => refined(query, { [key]: query.getAll(key).filter((other) => other !== value) });

/** A search box sets `changes` to what its text would change, were it entered now. */
export const unentered = { changes: null };

/** Picking from a menu also enters what has been typed. */
export const pick = (query, changes) => go(refined(query, { ...unentered.changes?.(), ...changes }));

export const only = (query, keys) => new URLSearchParams([...query].filter(([key]) => keys.includes(key)));

export function useAddress() {
  const [move, setMove] = useState({});
  announce = setMove;
  useLayoutEffect(() => {
    if (move.focus) document.getElementById("main").focus({ preventScroll: true });
    if (move.top !== undefined) scrollTo(0, move.top);
  }, [move]);
  return { path: location.pathname, query: new URLSearchParams(location.search) };
}

export function useTitle(title) {
  useEffect(() => {
    document.title = `${title} · Tracegrade`;
  }, [title]);
}

addEventListener("popstate", (event) => announce({ top: event.state?.top }));
addEventListener("click", (event) => {
  const anchor = event.target.closest("a[href]");
  const modified = event.button || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey;
  if (!anchor || modified || event.defaultPrevented || anchor.target || anchor.hash) return;
  if (anchor.origin !== location.origin || !PAGE.test(anchor.pathname)) return;
  event.preventDefault();
  go(anchor.href);
});
