// The cases that changed between two evals.
import { useData } from "../data.js";
import { counted, moment } from "../format.js";
import { go, refined } from "../navigation.js";
import { evalName, evalSubject, markWords, previousOf } from "../pages/evals.js";
import { html, useState } from "../view.js";
import { Awaited, Badge, Card } from "./basics.js";

const LISTED = 1000;
const FIRST = 8;
const share = (side) => (side ? `${side.successes}/${side.runs}` : "–");

function Change({ one, open }) {
  const chance = one.significant === false;
  return html`<li>
    <${Badge} tone=${one.change === "worse" && !chance ? "bad" : ""}>${one.change}<//>
    <div>
      <strong>${one.id}</strong> ${chance && html`<span class="soft small">may be chance</span>`}
      ${one.reason && html`<p class="soft" dir="auto">${one.reason} ${one.trace_id && html`<button class="quiet" onClick=${() => open(one.trace_id)}>Open the run</button>`}</p>`}
    </div>
    <span>${share(one.before)} → ${share(one.after)}</span>
  </li>`;
}

function Changes({ id, against, open }) {
  const { data, error, stale } = useData(`/api/evals/${id}/changes?against=${encodeURIComponent(against)}`, 0);
  const [all, setAll] = useState(false);
  if (error?.status === 422) return html`<p class="soft">One of the two reports does not list its cases.</p>`;
  if (!data || stale) return html`<${Awaited} error=${error} />`;
  const { changed, unchanged, not_compared: apart } = data;
  return html`
    <ul class="scores changes">${changed.slice(0, all ? undefined : FIRST).map((one) => html`<${Change} one=${one} open=${open} />`)}</ul>
    <p class="soft small">
      ${!all && changed.length > FIRST && html`<button onClick=${() => setAll(true)}>Show all ${changed.length}</button> `}
      ${counted(unchanged, "case")} did not change.${apart > 0 && ` ${counted(apart, "case")} ran in only one of the two.`}
    </p>`;
}

/** `open` shows the failed run with a trace id. */
export function CaseChanges({ entry, query, open }) {
  const { data } = useData(`/api/evals?limit=${LISTED}`, 0);
  const others = (data?.evals ?? []).filter((other) => other.id !== entry.id);
  const against = query.get("against") ?? previousOf(entry, others)?.id;
  if (!others.length) return null;
  const label = (other) =>
    [evalName(other), moment(other.time), ...markWords(other), evalSubject(other) !== evalSubject(entry) && evalSubject(other)].filter(Boolean).join(" · ");
  const choice = html`<select aria-label="The eval to compare with" value=${against ?? ""}
    onChange=${(event) => go(refined(query, { against: event.target.value }), { replace: true })}>
    ${!against && html`<option value="">Choose an eval</option>`}
    ${others.map((other) => html`<option key=${other.id} value=${other.id}>${label(other)}</option>`)}
    ${against && !others.some((other) => other.id === against) && html`<option value=${against}>${against}</option>`}
    ${data.evals.length === LISTED && html`<option disabled>For an older eval, put ?against=ITS_ID in the address</option>`}
  </select>`;
  return html`<${Card} title="Cases that changed since" aside=${choice} kind="case-changes">
    ${against && html`<${Changes} id=${entry.id} against=${against} open=${open} />`}
  <//>`;
}
