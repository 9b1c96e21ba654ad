// A conversation as it was held, with the tool calls between the words.
import { useData } from "../data.js";
import { count, counted, money } from "../format.js";
import { useTitle } from "../navigation.js";
import { Awaited, Fold, Notice, Time } from "../parts/basics.js";
import { Icon } from "../parts/icons.js";
import { FailedScores, RunMarks, StepMarks, Verdict } from "../parts/marks.js";
import { Reviews, useReviews } from "../parts/reviews.js";
import { Scores } from "../parts/scores.js";
import { SignalNotices, UncheckedSignals, signalsAt } from "../parts/signals.js";
import { CostCard, Identity, RunTiles, useCaseDownload } from "../parts/summary.js";
import { Text, Unrecorded } from "../parts/text.js";
import { html, useEffect, useRef, useState } from "../view.js";

const AT_ONCE = 400; // entries

function Call({ entry: { step, text, arguments: given }, href }) {
  const summary = html`
    <${Icon} name=${step.kind} /><code>${step.tool || step.model}</code>
    <${StepMarks} failed=${step.ok === false} step=${step} />
    <span class="clipped soft small">${step.error ?? given}</span>
    ${step.waste > 0 && html`<span class="waste small amount">${money(step.waste)} wasted</span>`}`;
  return html`<${Fold} kind="call" summary=${summary}>
    <div>
      ${given && html`<h3>Arguments</h3><${Text} data=${given} />`}
      ${(text ?? step.error) && html`<h3>${step.ok === false ? "Error" : "Result"}</h3><${Text} data=${text ?? step.error} />`}
      <a href=${href}>Open this step</a>
    </div>
  <//>`;
}

function Entry({ entry, traceId }) {
  const { kind, text, step } = entry;
  const href = `/runs/${traceId}?step=${entry.row_id}`;
  if (kind === "tool" || step?.ok === false) return html`<${Call} entry=${entry} href=${href} />`;
  return html`<div class="bubble ${kind === "user" ? "user" : "agent"}">
    <span class="unseen">${kind === "user" ? "User:" : "Agent:"}</span>
    ${text ? html`<${Text} text=${text} />` : html`<${Unrecorded} />`}
    ${step && html`<a class="small soft" href=${href}>${step.model || "model call"}${step.cost !== null && ` · ${money(step.cost)}`}</a>`}
  </div>`;
}

const isWorthShowing = (entry) => entry.kind !== "model" || entry.text || entry.step.ok === false;

function Turns({ id, turns, signals, reviewed }) {
  const all = turns.map((turn) => turn.entries.filter((entry) => isWorthShowing(entry) || signalsAt(signals, entry.row_id).length));
  const before = (index) => all.slice(0, index).reduce((sum, entries) => sum + entries.length, 0);
  const own = turns.findIndex((turn) => turn.trace_id === id);
  const [most, setMost] = useState(before(Math.max(own, 0)) + AT_ONCE);
  const current = useRef();
  useEffect(() => {
    if (own > 0 && !scrollY) current.current.scrollIntoView({ block: "nearest" });
  }, []);
  const left = before(turns.length) - most;
  return html`<div class="card transcript">
    ${turns.map((turn, index) => before(index) < most && html`
      <section key=${turn.trace_id} ref=${index === own ? current : null} aria-current=${index === own && turns.length > 1 ? "true" : null}>
        <header>
          <${Verdict} run=${turn} reviewed=${reviewed} />
          <a href="/runs/${turn.trace_id}">${turns.length > 1 ? `Turn ${index + 1}` : "Run"}</a>
          <${Time} at=${turn.started_at} seconds />
          <${FailedScores} scores=${turn.scores} />
        </header>
        ${all[index].slice(0, most - before(index)).map((entry) => html`
          <${Entry} entry=${entry} traceId=${turn.trace_id} />
          <${SignalNotices} signals=${signalsAt(signals.filter((each) => each.trace_id === turn.trace_id), entry.row_id)} />`)}
        ${turn.ok === false && html`<${Notice} tone="bad" title="The run ended in an error.">${turn.error}<//>`}
      </section>`)}
    ${left > 0 && html`<button onClick=${() => setMost(most + AT_ONCE)}>Show more (${count(left)} left)</button>`}
  </div>`;
}

export function ConversationPage({ id }) {
  useTitle("Conversation");
  const { data, error } = useData(`/api/runs/${id}/conversation`, 10);
  const [download, fault] = useCaseDownload(id, true);
  const reviews = useReviews(data && id);
  if (!data) return html`<${Awaited} error=${error} action=${html`<a class="button" href="/runs/${id}">See the trace</a>`} />`;
  const { task, turns } = data;
  const turnsScored = turns.some((turn) => Object.keys(turn.scores).length);
  const asked = turns.flatMap((turn) => turn.entries).filter((entry) => entry.kind === "user").length;
  return html`<div class="stack">
    <div>
      <div class="heading tight">
        <h1 class="line">Conversation <small>${counted(Math.max(asked, turns.length), "turn")}</small><${RunMarks} run=${task} /></h1>
        <div class="controls">${download}</div>
      </div>
      <${Identity} run=${task} />
    </div>
    ${fault}
    <${RunTiles} run=${task} />
    <div class="with-side">
      <${Turns} id=${id} turns=${turns} signals=${task.signals} reviewed=${reviews.passed} />
      <div class="stack side">
        <${Reviews} id=${id} reviews=${reviews} />
        <${CostCard} run=${task} />
        <${Scores} scores=${task.scores} none=${turnsScored && "Only its turns have scores. Failed ones are marked beside the turn."} />
        <${UncheckedSignals} run=${task} />
        ${turns.length > 1 && html`<p class="soft small">
          Graded as a whole, so it includes the retries and waste that cross turns, which no single run shows.
        </p>`}
      </div>
    </div>
  </div>`;
}
