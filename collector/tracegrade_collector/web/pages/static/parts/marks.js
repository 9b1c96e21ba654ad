// What is worth a second look in a run or a step, as badges.
import { UNKNOWN, counted, decimal } from "../format.js";
import { html } from "../view.js";
import { Badge, Outcome } from "./basics.js";
import { SignalMarks } from "./signals.js";

export const FLAGS = {
  loop: ["loop", "One call was redundant twice, or failed three times with the same error"],
  stuck: ["stuck", "One tool failed three times in a row"],
  over_3x: ["over 3×", "It cost more than three times an ideal run"],
  all_waste: ["all waste", "None of its cost belongs to an ideal run"],
  limit_exceeded: ["limit", "A model call was refused, because a limit on spending was reached"],
};

/** Only a review, or a file's own label, says that a task was done. The lack of an error does not. */
export function Verdict({ run, reviewed = null }) {
  const passed = reviewed ?? run.scores.label?.passed ?? null;
  const source = reviewed === null ? "Labelled" : "Reviewed";
  const failure = run.ok === false ? "Error" : `${source} as a failure`;
  const unknown = run.ok ? "No error, and not reviewed" : "Outcome unknown";
  return html`<${Outcome} ok=${run.ok === false ? false : passed} words=${[`${source} as a success`, failure, unknown]} />`;
}

export const FailedScores = ({ scores }) =>
  Object.entries(scores).map(([name, { passed, reason }]) => passed === false && html`<${Badge} tone="bad" title=${reason}>${name}<//>`);

/** Those that did not fail too, such as a user's rating. */
export const AllScores = ({ scores }) => html`<${FailedScores} scores=${scores} />
  ${Object.entries(scores).map(([name, { passed, value, label, reason, status }]) => passed !== false && html`<${Badge} title=${reason}>
    ${name}: ${label ?? (value !== null && value !== Number(passed ?? NaN) ? +value.toFixed(3) : passed ? "passed" : status === "pending" ? status : UNKNOWN)}
  <//>`)}`;

export function RunMarks({ run, scores = false }) {
  return [
    html`<${SignalMarks} signals=${run.signals} />`,
    run.flags.map((flag) => html`<${Badge} tone="waste" title=${FLAGS[flag][1]}>${FLAGS[flag][0]}<//>`),
    scores && html`<${FailedScores} scores=${run.scores} />`,
    run.human_interventions > 0 && html`<${Badge} title=${counted(run.human_interventions, "human intervention")}>human<//>`,
    !run.complete && html`<${Badge} title="A span's parent is missing">incomplete<//>`,
    run.weight > 1 && html`<${Badge} title="Under sampling it stands for so many runs">×${decimal(run.weight, 0)}<//>`,
  ];
}

const ACROSS_TURNS = "It shows only with the other turns of the conversation";

export const StepMarks = ({ failed, step, signals, in_conversation: other, http_retries: resent, http_status: status }) => [
  failed && html`<${Badge} tone="bad">${status >= 400 ? `HTTP ${status}` : "failed"}<//>`,
  step?.ok === null && html`<${Badge} title="It waits for approval, was interrupted, or never ran">pending<//>`,
  html`<${SignalMarks} signals=${signals} />`,
  resent > 0 && html`<${Badge} tone="waste" title="The request failed and was sent again">${counted(resent, "HTTP retry", "HTTP retries")}<//>`,
  ["retry", "redundant", "loop"].map((mark) => (step?.[mark] || other?.[mark]) && html`
    <${Badge} tone="waste" title=${step[mark] ? null : ACROSS_TURNS}>${mark}${!step[mark] && " across turns"}<//>`),
];
