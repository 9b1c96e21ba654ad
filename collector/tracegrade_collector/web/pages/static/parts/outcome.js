// The failure rate, and the button that draws tasks for review.
import { send, useData, viewer } from "../data.js";
import { counted, money, percent } from "../format.js";
import { go, link } from "../navigation.js";
import { html, useState } from "../view.js";
import { faultOf } from "./reviews.js";

const SAMPLE = 50;

export const left = (queue) => queue.size - queue.reviewed - queue.skipped;

function Actions({ asked }) {
  const { data } = useData("/api/review-queues", 15);
  const [state, setState] = useState({});
  const waiting = data?.queues.find(left);
  async function draw() {
    setState({ busy: true });
    try {
      go(`/review/${(await send("POST", `/api/review-queues?${asked}`, { size: SAMPLE })).id}`);
    } catch (error) {
      setState({ fault: faultOf(error) });
    }
  }
  return html`<div class="controls">
    ${waiting && html`<a class="button primary" href="/review/${waiting.id}">Review ${counted(left(waiting), "waiting task")}</a>`}
    <button class=${waiting ? "" : "primary"} disabled=${state.busy} onClick=${draw}>Draw ${SAMPLE} tasks to review</button>
    ${state.fault && html`<p class="bad" role="alert">${state.fault}</p>`}
  </div>`;
}

function CostPerSuccess({ outcome: { cost_per_success: cost, cost_per_success_interval: ends, unpriced_share: gap } }) {
  if (cost === null) return null;
  const [low, high] = ends;
  return html`<p>
    A successful task costs <strong>${money(cost)}</strong> (${high === null ? `at least ${money(low)}` : `${money(low)} to ${money(high)}`}).
    ${gap > 0 && html` <span class="doubt">That leaves out ${percent(gap)} of tasks, unpriced.</span>`}
  </p>`;
}

/** `more` is the query for a link to the details. */
export function Headline({ outcome, error, asked, more }) {
  const known = outcome && outcome.failure_rate !== null;
  const at = (share) => `${100 * share}%`;
  return html`<section class="card headline" aria-label="Failure rate">
    <div>
      <h2>${outcome?.headline ?? (error ? `The failure rate could not be loaded. ${faultOf(error)}` : "Estimating the failure rate…")}</h2>
      ${known && html`<div class="interval" aria-hidden="true">
        <i style=${{ left: at(outcome.low), width: at(outcome.high - outcome.low) }}></i><b style=${{ left: at(outcome.failure_rate) }}></b>
      </div>`}
      ${outcome && html`<${CostPerSuccess} outcome=${outcome} />`}
      <p class="soft">${outcome?.notes.join(" ")} ${more && html`<a href=${link("/review", more)}>By version and by check</a>`}</p>
    </div>
    ${viewer.mayReview && html`<${Actions} asked=${asked} />`}
  </section>`;
}
