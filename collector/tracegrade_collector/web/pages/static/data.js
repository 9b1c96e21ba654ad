// Reads the API, and keeps reading it.
import { useEffect, useState } from "./view.js";

const REMEMBERED = 12;
const LONGEST_PAUSE_MS = 60_000; // an answer also seems slow if the computer slept meanwhile
const recent = new Map(); // so that going back draws at once, at the old scroll position

/**
 * Who is looking: `name` (of a named token), `tenant`, `service`, `signedIn`, `mayReview` and `isCustomer`. A customer
 * runs neither the collector nor the agent, and is given no advice on them.
 */
export const viewer = JSON.parse(document.body.dataset.viewer);

export const live = { paused: false, report: () => {} };

/** The reply's text. A failure has a `status`, unless the collector could not be reached, and may name wrong `parameters`. */
export async function fetchText(url, signal, request = {}) {
  const reply = await fetch(url, { signal, ...request });
  if (reply.status === 401) location.assign(`/login?next=${encodeURIComponent(location.pathname + location.search)}`);
  const text = await reply.text();
  if (reply.ok) return text;
  const { detail, parameters } = reply.headers.get("content-type")?.includes("json") ? JSON.parse(text) : {};
  throw Object.assign(new Error(detail || reply.statusText || `it answered ${reply.status}`), { status: reply.status, parameters });
}

/** Writes a value as JSON, or a file as it is, and gives the parsed reply. */
export async function send(method, url, body) {
  const isFile = body instanceof Blob;
  const headers = { "Content-Type": isFile ? "text/csv" : "application/json" };
  const text = await fetchText(url, undefined, { method, headers, body: isFile ? body : JSON.stringify(body) });
  return JSON.parse(text);
}

function remember(entry) {
  recent.delete(entry.url);
  recent.set(entry.url, entry);
  if (recent.size > REMEMBERED) recent.delete(recent.keys().next().value);
  return entry;
}

/**
 * Asks again every `seconds` (0: never), or less often where the answer is slow. While a new `url` loads, the old
 * data stays and `stale` is true. A failed update keeps the data too, and is given as `failure`; the header then says
 * that it is not live.
 */
export function useData(url, seconds = 5) {
  const [held, setHeld] = useState({});
  useEffect(() => {
    const stop = new AbortController();
    let timer;
    async function load(first) {
      const began = performance.now();
      try {
        if (first || !(live.paused || document.hidden)) {
          const text = await fetchText(url, stop.signal);
          const known = recent.get(url);
          setHeld(remember(known?.text === text ? known : { url, text, data: JSON.parse(text) }));
          live.report(true);
        }
      } catch (error) {
        if (stop.signal.aborted) return;
        const passing = !error.status || error.status >= 500;
        live.report(!passing);
        setHeld((old) => (passing && old.url === url && old.data ? { ...old, failure: error } : { url, error }));
      }
      const rest = Math.min(10 * (performance.now() - began), LONGEST_PAUSE_MS);
      if (seconds) timer = setTimeout(load, Math.max(seconds * 1000, rest));
    }
    if (url) load(true);
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [url, seconds]);
  const shown = held.url === url ? held : (recent.get(url) ?? { data: held.data, stale: true });
  return { data: shown.data, error: shown.error, failure: shown.failure ?? shown.error, stale: Boolean(shown.stale) };
}
