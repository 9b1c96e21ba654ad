// The reviewer's name, and a task's reviews on its own page.
import { send, useData, viewer } from "../data.js";
import { sentence } from "../format.js";
import { html, useState } from "../view.js";
import { Card, Outcome, Time } from "./basics.js";

export const VERDICT_WORDS = ["Pass", "Fail", "Skipped"];
export const sameName = (one, other) => one.toLowerCase() === other.toLowerCase();
export const withdraw = (id, reviewer) => send("DELETE", `/api/reviews?${new URLSearchParams({ trace_id: id, reviewer })}`);
export const faultOf = (error) => (error.status ? sentence(error.message) : "The collector cannot be reached.");

/** A named token's own name, or else the one that this browser remembers. */
export function useReviewer() {
  const [name, setName] = useState(() => localStorage.getItem("reviewer") ?? "");
  function rename(given) {
    localStorage.setItem("reviewer", given.trim());
    setName(given.trim());
  }
  return viewer.name ? [viewer.name, () => {}] : [name, rename];
}

/** `passed` is the majority's verdict, and a tie is a failure, as in the estimate. */
export function useReviews(id) {
  const [changes, setChanges] = useState(0);
  const { data, error } = useData(id && `/api/reviews?trace_id=${id}#${changes}`, 15);
  const list = data?.reviews ?? [];
  const votes = list.filter((review) => review.passed !== null);
  const passed = votes.length ? 2 * votes.filter((review) => review.passed).length > votes.length : null;
  return { list, passed, error, reload: () => setChanges(Date.now()) };
}

export function Reviews({ id, reviews, conversation = false }) {
  const [reviewer, rename] = useReviewer();
  const [fault, setFault] = useState(null);
  async function change(request) {
    try {
      await request;
      setFault(null);
      reviews.reload();
      return true;
    } catch (error) {
      setFault(`Nothing was saved. ${faultOf(error)}`);
    }
  }
  async function give({ currentTarget: { form } }, passed) {
    if (!form.reportValidity()) return;
    const { name, note } = form.elements;
    rename(name.value);
    if (await change(send("POST", "/api/reviews", { trace_id: id, reviewer: name.value, passed, note: note.value }))) note.value = "";
  }
  const row = (review) => html`<li key=${review.reviewer}>
    <${Outcome} ok=${review.passed} words=${VERDICT_WORDS} />
    <div>
      <strong>${review.reviewer}</strong> <span class="soft small"><${Time} at=${review.reviewed_at} /></span>
      ${review.note && html`<p class="soft" dir="auto">${review.note}</p>`}
    </div>
    ${viewer.mayReview && sameName(review.reviewer, reviewer) && html`<button class="link" onClick=${() => change(withdraw(id, reviewer))}>Undo</button>`}
  </li>`;
  const aside = conversation && html`<span class="soft small">Of all turns together</span>`;
  if (!viewer.mayReview && !reviews.list.length && !reviews.error) return null;
  return html`<${Card} title="Reviews" kind="reviews" aside=${aside}>
    ${reviews.error && html`<p class="bad">They could not be loaded. ${faultOf(reviews.error)}</p>`}
    ${reviews.list.length > 0 && html`<ul class="scores">${reviews.list.map(row)}</ul>`}
    ${viewer.mayReview && html`<form class="controls" onSubmit=${(event) => event.preventDefault()}>
      <input name="name" type=${viewer.name ? "hidden" : "text"} aria-label="Your name" placeholder="Your name" required maxlength="100" defaultValue=${reviewer} />
      <input name="note" aria-label="Note" placeholder="Note: what went wrong?" maxlength="10000" autocomplete="off" />
      <button type="button" class="pass" onClick=${(event) => give(event, true)}>Pass</button>
      <button type="button" class="fail" onClick=${(event) => give(event, false)}>Fail</button>
    </form>`}
    ${fault && html`<p class="bad" role="alert">${fault}</p>`}
  <//>`;
}
