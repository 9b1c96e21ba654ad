// Reviewing a queue, one task at a time, from the keyboard. The checks' verdicts wait until the reviewer has answered.
import { send, useData, viewer } from "../data.js";
import { count, counted } from "../format.js";
import { link, useTitle } from "../navigation.js";
import { Awaited, Badge, Empty, Notice, Outcome } from "../parts/basics.js";
import { PlainTranscript } from "../parts/plain-transcript.js";
import { VERDICT_WORDS, faultOf, sameName, useReviewer, withdraw } from "../parts/reviews.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../view.js";

const conversationOf = (id) => id && `/api/runs/${id}/conversation?whole=true`;

function Welcome({ reviewer, onName }) {
  const field = useRef();
  useEffect(() => field.current.focus(), []);
  function submit(event) {
    event.preventDefault();
    onName(field.current.value);
  }
  return html`<${Empty} title="Who is reviewing?">
    <p>You will read one conversation at a time, and say whether the agent did what the user needed.</p>
    <form class="controls" onSubmit=${submit}>
      <input ref=${field} aria-label="Your name" placeholder="Your name" required pattern=".*\\S.*" maxlength="100" defaultValue=${reviewer} />
      <button class="primary">Start</button>
    </form>
  <//>`;
}

/** What the checks made of the task that was just answered. */
function Previous({ answer: { id, passed, conversation } }) {
  const scores = [conversation?.task, ...(conversation?.turns ?? [])].flatMap((each) => Object.entries(each?.scores ?? {}));
  const named = (verdict) => scores.filter(([, score]) => score.passed === verdict).map(([name]) => name);
  const against = new Set([...named(false), ...(conversation?.task.signals ?? []).map((signal) => signal.name)]);
  const content = [...new Set(named(true))].filter((name) => !against.has(name));
  return html`<p class="previous" role="status">
    <${Outcome} ok=${passed} words=${VERDICT_WORDS} />
    <span>You ${passed === null ? "skipped" : passed ? "passed" : "failed"} <a href="/runs/${id}/conversation" target="_blank">the last task</a>.</span>
    ${passed !== null && html`
      <span>${against.size ? "Flagged by" : "No check flagged it."}</span>
      ${[...against].map((name) => html`<${Badge} tone="bad">${name}<//>`)}
      ${content.length > 0 && html`<span>Passed by</span>${content.map((name) => html`<${Badge}>${name}<//>`)}`}`}
  </p>`;
}

/** Letters act only outside a field. Ctrl+Z and the like stay the browser's. */
function useKeys(actions) {
  const latest = useRef();
  latest.current = actions;
  useLayoutEffect(() => {
    function pressed(event) {
      const action = latest.current[event.key?.toLowerCase()];
      if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, select")) return;
      event.preventDefault();
      if (!event.repeat) action();
    }
    addEventListener("keydown", pressed);
    return () => removeEventListener("keydown", pressed);
  }, []);
}

function Finished({ queue, since, unseen }) {
  const outlasts = Date.now() - Date.parse(since) > 86_400_000; // the pages' usual range
  return html`<${Empty} title="This queue is done">
    <div class="controls">
      <a class="button primary" href=${link("/review", "", { since: outlasts ? since : null })}>See the failure rate</a>
      ${unseen > 0 && html`<a class="button" href="/review/${queue}?second">Give a second opinion on ${counted(unseen, "task")}</a>`}
    </div>
  <//>`;
}

/** `second` asks for every task that this reviewer has not seen, and `task` for one of them first. */
function Reviewing({ queue, since, items, reviewer, query, onRename }) {
  const [answers, setAnswers] = useState([]);
  const [undone, setUndone] = useState([]);
  const [fault, setFault] = useState(null);
  const note = useRef();
  const busy = useRef(false);
  const shown = useRef(query.get("task"));
  const isAnswered = (item) => answers.some((answer) => answer.id === item.trace_id);
  const isMine = (item) => item.reviewers.some((name) => sameName(name, reviewer));
  const isOpen = (item) => !isAnswered(item) && (undone.includes(item.trace_id) || !(query.has("second") ? isMine(item) : item.done));
  const open = items.filter(isOpen);
  // The task on the screen stays there, even if a colleague answers it meanwhile.
  const id = (items.find((item) => item.trace_id === shown.current && !isAnswered(item)) ?? open[0])?.trace_id;
  shown.current = id;
  const { data, error, stale } = useData(conversationOf(id), 0);
  useData(conversationOf(open.find((item) => item.trace_id !== id)?.trace_id), 0); // so that the next one is there at once
  const ready = id && data && !stale;
  useLayoutEffect(() => {
    busy.current = false;
  }, [answers, fault]);
  useLayoutEffect(() => scrollTo(0, 0), [id]);

  async function saving(request) {
    if (busy.current) return;
    busy.current = true;
    try {
      await request();
      setFault(null);
    } catch (failure) {
      setFault({ text: faultOf(failure) });
    }
  }
  const answer = (passed) => id && (ready || (error && passed === null)) && saving(async () => {
    const text = note.current.value;
    await send("POST", "/api/reviews", { trace_id: id, reviewer, passed, note: text, queue });
    note.current.value = "";
    document.activeElement?.blur();
    setAnswers([...answers, { id, passed, text, conversation: ready ? data : null }]);
  });
  const undo = () => answers.length > 0 && saving(async () => {
    const last = answers.at(-1);
    await withdraw(last.id, reviewer);
    shown.current = last.id;
    note.current.value = last.text;
    setUndone([...undone, last.id]);
    setAnswers(answers.slice(0, -1));
  });
  const [pass, fail, skip] = [true, false, null].map((passed) => () => answer(passed));
  useKeys({ p: pass, f: fail, s: skip, u: undo, n: () => note.current.focus() });

  const done = items.length - open.length;
  const unseen = items.filter((item) => !isMine(item) && !isAnswered(item)).length;
  const button = (label, action, enabled, kind = "") => html`
    <button class=${kind} disabled=${!enabled} aria-keyshortcuts=${label[0]} onClick=${action}>${label}<kbd aria-hidden="true">${label[0]}</kbd></button>`;
  function body() {
    if (!id) return html`<${Finished} queue=${queue} since=${since} unseen=${unseen} />`;
    return ready ? html`<${PlainTranscript} key=${id} turns=${data.turns} instructions=${data.instructions} />` : html`<${Awaited} error=${error} />`;
  }
  return html`<div class="queue">
    <div class="heading tight">
      <h1>Did the agent do what the user needed?</h1>
      <span class="soft">${count(done)} of ${count(items.length)} done · ${viewer.name ?? html`<button class="link" title="Change the name" onClick=${onRename}>${reviewer}</button>`}</span>
    </div>
    <progress aria-label="Progress" max=${items.length} value=${done}></progress>
    ${answers.length > 0 && html`<${Previous} answer=${answers.at(-1)} />`}
    ${body()}
    <div class="verdicts">
      ${fault && html`<${Notice} tone="bad" title="That was not saved.">${fault.text}<//>`}
      <input ref=${note} key="note" aria-label="Note" placeholder="Note (N, then Enter): what went wrong?" maxlength="10000" autocomplete="off" disabled=${!id}
        onKeyDown=${(event) => ["Enter", "Escape"].includes(event.key) && !event.isComposing && event.target.blur()} />
      ${button("Pass", pass, ready, "pass")}${button("Fail", fail, ready, "fail")}
      ${button("Skip", skip, ready || (id && error))}${button("Undo", undo, answers.length)}
    </div>
  </div>`;
}

export function QueuePage({ id, query }) {
  useTitle("Review");
  const { data, error } = useData(`/api/review-queues/${id}#${useRef(Date.now()).current}`, 5); // never as last remembered
  const [reviewer, rename] = useReviewer();
  const [renaming, setRenaming] = useState(false);
  if (!viewer.mayReview && viewer.name) return html`<${Notice} title="Your token may read, but not review." />`;
  if (!viewer.mayReview) {
    return html`<${Notice} title="Reviewing takes a login, and this collector has none.">Start it with TRACEGRADE_READ_TOKEN too.<//>`;
  }
  if (!data) return html`<${Awaited} error=${error} action=${html`<a class="button" href="/review">All queues</a>`} />`;
  if (!reviewer || renaming) return html`<${Welcome} reviewer=${reviewer} onName=${(name) => (rename(name), setRenaming(false))} />`;
  return html`<${Reviewing} queue=${id} since=${data.since} items=${data.items} reviewer=${reviewer} query=${query} onRename=${() => setRenaming(true)} />`;
}
