// What rules, scorers, judges and users made of a run or a conversation.
import { viewer } from "../data.js";
import { UNKNOWN } from "../format.js";
import { html } from "../view.js";
import { Badge, Card, Outcome } from "./basics.js";
import { Icon } from "./icons.js";

const isPending = (score) => score.status === "pending";
const isBroken = ({ value, passed, reason }) => value === null && passed === null && /^error: /.test(reason);
const rank = (score) => (score.passed === false ? 0 : score.passed ? 2 : 1);

export const anyPending = (...groups) => groups.flatMap((scores) => Object.values(scores ?? {})).some(isPending);

function Result({ score }) {
  const { value, passed, reason } = score;
  if (isPending(score)) return html`<span class="unknown">pending</span>`;
  if (isBroken(score)) return html`<span class="doubt">error</span>`;
  if (score.label) return html`<span>${score.label}${value !== null && ` (${+value.toFixed(3)})`}</span>`;
  if (value === null) return passed === null && !reason && html`<span class="unknown">${UNKNOWN}</span>`;
  return value !== (passed === null ? null : Number(passed)) && html`<span>${+value.toFixed(3)}</span>`;
}

function Score({ name, score, note }) {
  const reason = isPending(score) ? "The scorer has not answered yet." : isBroken(score) ? score.reason.slice(7) : score.reason;
  return html`<li>
    ${isPending(score)
      ? html`<span class="mark" aria-hidden="true"><${Icon} name="pending" /></span>`
      : html`<${Outcome} ok=${score.passed} words=${["Passed", "Failed", "No verdict"]} />`}
    <div><strong>${name}</strong> ${note}${reason && reason !== score.label && html`<p class="soft" dir="auto">${reason}</p>`}</div>
    <${Result} score=${score} />
  </li>`;
}

/** `ofConversation` are those of the whole conversation, beside a turn's own; `ofTurns` those of each turn, beside a conversation's. */
export function Scores({ scores, ofConversation = {}, ofTurns = [] }) {
  const whole = html`<${Badge} title="Given to the whole conversation, not to this turn alone">conversation<//>`;
  const listed = (group, note) => Object.entries(group).map(([name, score]) => ({ name, score, note }));
  const byTurn = ofTurns.flatMap((group, index) => listed(group, html`<${Badge}>turn ${index + 1}<//>`));
  const all = [...listed(scores), ...listed(ofConversation, whole), ...byTurn].sort((one, other) => rank(one.score) - rank(other.score));
  const failed = all.filter(({ score }) => score.passed === false).length;
  const summary = all.length > 2 && html`<span class="soft small">${failed ? `${failed} of ${all.length} failed` : all.length}</span>`;
  return html`<${Card} title="Scores" aside=${summary}>
    ${!all.length && html`<p class="soft">None.${!viewer.isCustomer && html` Rules, judges and <code>tracegrade.score()</code> add them.`}</p>`}
    <ul class="scores">${all.map((each) => html`<${Score} ...${each} />`)}</ul>
  <//>`;
}
