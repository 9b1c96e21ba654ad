// One trace: a run, or why it is none.
import { useData } from "../data.js";
import { counted, duration, sentence } from "../format.js";
import { useTitle } from "../navigation.js";
import { Awaited, Card, Empty, Notice, Outcome, Time } from "../parts/basics.js";
import { Icon } from "../parts/icons.js";
import { RunMarks, Verdict } from "../parts/marks.js";
import { Reviews, useReviews } from "../parts/reviews.js";
import { Scores, anyPending } from "../parts/scores.js";
import { SignalNotices, UncheckedSignals, signalsAt } from "../parts/signals.js";
import { CostCard, Identity, RunTiles, useCaseDownload } from "../parts/summary.js";
import { ErrorNotice, Text, Unrecorded } from "../parts/text.js";
import { Waterfall } from "../parts/waterfall.js";
import { html, useMemo, useRef } from "../view.js";

const NO_RUN = {
  not_run: ["This trace is no run.", "If it should be one, run “tracegrade doctor” beside the agent."],
  echo: ["This trace is an echo, and is not counted."],
  replay: ["This trace is from a golden replay.", "It counts in its eval, and not among production runs."],
  sampled_out: ["Sampling left this trace out.", "Its spans are stored, but it is not scored."],
  set_aside: ["This trace was set aside, and is not scored."],
};
const NO_SPANS = {
  gone: "Its spans are no longer kept, so there are no messages or results.",
  too_large: "Its spans are too large to be read at once. Query otel_traces for them.",
};

function Pending({ outcome }) {
  const { data: status } = useData("/api/status", 0);
  const after = (key) => (status ? duration(status[key] * 1000) : "a while");
  return html`<${Notice} title="This trace is stored, but not scored yet.">
    ${outcome === "settling"
      ? `That happens once nothing has arrived for ${after("settle_seconds")}.`
      : `Its root span has not arrived, so the agent may still be working. Without it, scoring waits ${after("abandon_seconds")}.`}
    ${" This page updates by itself."}
  <//>`;
}

function NoRun({ id, outcome, reason }) {
  const [title, advice] = NO_RUN[outcome] ?? [];
  return html`
    <div><h1>Trace</h1><p class="identity"><code>${id}</code></p></div>
    ${title
      ? html`<${Notice} tone="doubt" title=${title}>${reason && `${sentence(reason)} `}${advice}<//>`
      : html`<${Pending} outcome=${outcome} />`}`;
}

function AcrossTurns({ id, rows }) {
  const gained = (mark) => rows.filter(({ step, in_conversation: other }) => other?.[mark] && !step[mark]).length;
  const found = [["retry", "retry", "retries"], ["redundant", "redundant call"]].filter(([mark]) => gained(mark));
  return found.length > 0 && html`<${Notice} tone="doubt" action=${html`<a href="/runs/${id}/conversation">See all turns</a>`}
    title="This turn has ${found.map(([mark, ...nouns]) => counted(gained(mark), ...nouns)).join(" and ")}, going by the earlier turns.">
    The figures above are of this run alone.
  <//>`;
}

function Head({ run, rows, error, reviewed }) {
  const [download, fault] = useCaseDownload(run.trace_id, false);
  return html`
    <div>
      <div class="heading tight">
        <h1 class="line"><${Verdict} run=${run} reviewed=${reviewed} /><span class="clipped" dir="auto">${run.input || "Run"}</span><${RunMarks} run=${run} /></h1>
        <div class="controls">
          <a class="button" href="/runs/${run.trace_id}/conversation"><${Icon} name="chat" />Conversation</a>
          ${download}
        </div>
      </div>
      <${Identity} run=${run} />
    </div>
    ${fault}
    ${run.ok === false && html`<${ErrorNotice} title="The run ended in an error." error=${error ?? run.error} />`}
    <${SignalNotices} signals=${run.signals} linked />
    <${UncheckedSignals} run=${run} />
    <${RunTiles} run=${run} steps=${rows} />
    <${AcrossTurns} id=${run.trace_id} rows=${rows} />`;
}

/** An eval's run has no reviews, and is in no list of production's runs. */
function ReplayHead({ run, rows, error }) {
  const [name, iteration, result] = ["case", "iteration", "result"].map((key) => run.metadata[`eval.${key}`]);
  const [title, advice] = NO_RUN.replay;
  return html`
    <div>
      <h1 class="line">
        <${Outcome} ok=${result ? result === "passed" : null} words=${["Passed", "Failed", "Its eval has the verdict"]} />
        <span class="clipped" dir="auto">${run.input || "Run"}</span><${RunMarks} run=${run} />
      </h1>
      <p class="identity">
        <${Time} at=${run.started_at} seconds />
        ${[["case", name], ["run", iteration], ["result", result]].map(([key, value]) => value && html`<span><span>${key}</span> ${value}</span>`)}
        <span class="trace"><code>${run.trace_id}</code></span>
      </p>
    </div>
    <${Notice} title=${title}>${advice}<//>
    ${run.ok === false && html`<${ErrorNotice} title="The run ended in an error." error=${error ?? run.error} />`}
    <${SignalNotices} signals=${run.signals} linked />
    <${RunTiles} run=${run} steps=${rows} />
    <div class="pair"><${Exchange} run=${run} /><${CostCard} run=${run} /></div>`;
}

const Exchange = ({ run }) => html`<${Card} title="Request and answer" kind="exchange">
  <dl>
    ${[["Request", run.input], ["Answer", run.output]].map(([name, text]) => html`
      <dt>${name}</dt><dd>${text ? html`<${Text} text=${text} lines=${3} />` : html`<${Unrecorded} />`}</dd>`)}
  </dl>
<//>`;

export function RunPage({ id, query }) {
  const unfinished = useRef(true);
  const { data, error } = useData(`/api/traces/${id}/waterfall`, unfinished.current ? 2 : 15);
  const settled = Boolean(data?.run || NO_RUN[data?.outcome]);
  unfinished.current = !settled || anyPending(data.run?.scores, data.conversation_scores);
  const reviews = useReviews(data?.run && id);
  useTitle(`Run ${id.slice(0, 8)}`);
  const rows = useMemo(() => data?.rows.map((row) => ({ ...row, signals: signalsAt((data.run ?? data.replayed_run)?.signals ?? [], row.id) })), [data]);
  if (error?.status === 404) {
    return html`<${Empty} title="No trace has this id">
      <p><code>${id}</code> has not arrived yet, or is no longer kept. This page updates by itself.</p>
      <a class="button" href="/runs">All runs</a>
    <//>`;
  }
  if (!data) return html`<${Awaited} error=${error} />`;
  const { run, spans, replayed_run: replayed } = data;
  return html`<div class="stack">
    ${run && html`<${Head} run=${run} rows=${rows} error=${data.error_text} reviewed=${reviews.passed} />`}
    ${replayed && html`<${ReplayHead} run=${replayed} rows=${rows} error=${data.error_text} />`}
    ${!run && !replayed && html`<${NoRun} id=${id} outcome=${data.outcome} reason=${data.reason} />`}
    ${settled && NO_SPANS[spans] && html`<${Notice} tone="doubt">${NO_SPANS[spans]}<//>`}
    ${run && html`<div class="trio">
      <${Exchange} run=${run} /><${CostCard} run=${run} />
      <${Scores} scores=${run.scores} ofConversation=${data.conversation_scores} />
    </div>`}
    ${run && html`<${Reviews} id=${id} reviews=${reviews} conversation=${Boolean(run.session_id)} />`}
    ${rows.length > 0 && html`<${Waterfall} key="waterfall" id=${id} rows=${rows} query=${query} />`}
  </div>`;
}
