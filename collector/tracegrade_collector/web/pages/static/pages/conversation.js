// A conversation as it was held, with the tool calls between the words.
import { useData } from "../data.js";
import { count, counted, money } from "../format.js";
import { useTitle } from "../navigation.js";
import { Awaited, Fold, Time } from "../parts/basics.js";
import { Icon } from "../parts/icons.js";
import { AllScores, RunMarks, StepMarks, Verdict } from "../parts/marks.js";
import { Reviews, useReviews } from "../parts/reviews.js";
import { Scores } from "../parts/scores.js";
import { SignalNotices, UncheckedSignals, signalsAt } from "../parts/signals.js";
import { CostCard, Identity, RunTiles, useCaseDownload } from "../parts/summary.js";
import { ErrorNotice, Text, Unrecorded } from "../parts/text.js";
import { html, useEffect, useRef, useState } from "../view.js";

const AT_ONCE = 400; // entries

function Call({ entry: { step, text, arguments: given, error_text: whole, http_retries: resent }, href }) {
  const cause = whole ?? step.error;
  const summary = html`
    <${Icon} name=${step.kind} /><code>${step.tool || step.model}</code>
    <${StepMarks} failed=${step.ok === false} step=${step} http_retries=${resent} />
    <span class="clipped soft small">${step.error ?? given}</span>
    ${step.kind === "model" && step.cost > 0 && html`<span class="soft small amount">${money(step.cost)}</span>`}
    ${step.waste > 0 && html`<span class="waste small amount">${money(step.waste)} wasted</span>`}`;
  return html`<${Fold} kind="call" summary=${summary}>
    <div>
      ${given && html`<h3>Arguments</h3><${Text} data=${given} />`}
      ${cause && html`<h3>Error</h3><${Text} data=${cause} />`}
      ${text && !cause?.includes(text.trim()) && html`<h3>Result</h3><${Text} data=${text} />`}
      <a href=${href}>Open this step</a>
    </div>
  <//>`;
}

const Billed = ({ entry: { step, http_retries: resent }, href }) => html`<span class="line billed">
  <a class="small soft" href=${href}>${step.model || "model call"} · ${step.cost === null ? "cost unknown" : money(step.cost)}</a>
  <${StepMarks} step=${step} http_retries=${resent} />
</span>`;

function Entry({ entry, traceId }) {
  const { kind, text, step } = entry;
  const href = `/runs/${traceId}?step=${entry.row_id}`;
  if (kind === "tool" || step?.ok === false) return html`<${Call} entry=${entry} href=${href} />`;
  if (kind === "model" && !text) return html`<div class="line wordless"><${Icon} name="model" /><${Billed} entry=${entry} href=${href} /></div>`;
  return html`<div class="bubble ${kind === "user" ? "user" : "agent"}">
    <span class="unseen">${kind === "user" ? "User:" : "Agent:"}</span>
    ${text ? html`<${Text} text=${text} />` : html`<${Unrecorded} />`}
    ${step && html`<${Billed} entry=${entry} href=${href} />`}
  </div>`;
}

function Turns({ id, turns, signals, reviewed }) {
  const all = turns.map((turn) => turn.entries);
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
          <${AllScores} scores=${turn.scores} />
        </header>
        ${all[index].slice(0, most - before(index)).map((entry) => html`
          <${Entry} entry=${entry} traceId=${turn.trace_id} />
          <${SignalNotices} signals=${signalsAt(signals.filter((each) => each.trace_id === turn.trace_id), entry.row_id)} />`)}
        ${turn.ok === false && html`<${ErrorNotice} title="The run ended in an error." error=${turn.error_text ?? turn.error} />`}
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
  const entries = turns.flatMap((turn) => turn.entries);
  const asked = entries.filter((entry) => entry.kind === "user").length;
  return html`<div class="stack">
    <div>
      <div class="heading tight">
        <h1 class="line">Conversation <small>${counted(Math.max(asked, turns.length), "turn")}</small><${RunMarks} run=${task} /></h1>
        <div class="controls">${download}</div>
      </div>
      <${Identity} run=${task} />
    </div>
    ${fault}
    <${RunTiles} run=${task} steps=${entries} />
    <div class="with-side">
      <${Turns} id=${id} turns=${turns} signals=${task.signals} reviewed=${reviews.passed} />
      <div class="stack side">
        <${Reviews} id=${id} reviews=${reviews} />
        <${CostCard} run=${task} />
        <${Scores} scores=${task.scores} ofTurns=${turns.length > 1 ? turns.map((turn) => turn.scores) : []} />
        <${UncheckedSignals} run=${task} />
        ${turns.length > 1 && html`<p class="soft small">
          Graded as a whole, so it includes the retries and waste that cross turns, which no single run shows.
        </p>`}
      </div>
    </div>
  </div>`;
}
