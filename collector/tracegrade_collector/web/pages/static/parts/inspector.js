// Everything about the chosen row of a waterfall.
import { useData } from "../data.js";
import { count, counted, duration, money } from "../format.js";
import { html, useEffect, useState } from "../view.js";
import { Awaited, Figure, Fold, Notice } from "./basics.js";
import { Icon } from "./icons.js";
import { StepMarks } from "./marks.js";
import { SignalNotices } from "./signals.js";
import { ErrorNotice, Text, Unrecorded } from "./text.js";

const LAST_MESSAGES = 3;
const CAUSES = { retry: "a retry", failed_tool: "a failure", redundant: "a redundant call" };

function Facts({ row: { step, duration_ms: ms, in_conversation: other } }) {
  const facts = [["Time", ms === null ? null : duration(ms)]];
  if (step?.kind === "model") {
    const cached = step.cached_input_tokens ? ` (${count(step.cached_input_tokens)} cached)` : "";
    facts.push(["Tokens in", count(step.input_tokens) + cached], ["Tokens out", count(step.output_tokens)]);
  }
  if (step) facts.push([step.kind === "model" ? "Cost" : "Cost of asking", money(step.cost)]);
  if (step?.waste) facts.push([step.waste_kind ? `Waste, from ${CAUSES[step.waste_kind]}` : "Waste", money(step.waste), "waste"]);
  if (other) facts.push(["Waste in its conversation", money(other.waste), other.waste ? "waste" : ""]);
  return html`<dl class="figures">
    ${facts.map(([name, text, tone]) => text && html`<div><dt>${name}</dt><dd class=${tone}><${Figure} text=${text} /></dd></div>`)}
  </dl>`;
}

const Message = ({ message: { role, text, calls, results } }) => html`<div class="message" data-role=${role}>
  <h4>${results.length && !text ? "tool" : role}</h4>
  ${text && html`<${Text} text=${text} />`}
  ${calls.map((call) => html`
    <p class="line"><${Icon} name="tool" /><code>${call.name}</code></p>
    ${call.arguments !== null && html`<${Text} data=${call.arguments} />`}`)}
  ${results.map((result) => (result.text === null ? html`<${Unrecorded} />` : html`<${Text} data=${result.text} />`))}
</div>`;

function Messages({ messages }) {
  if (!messages.length) return html`<${Unrecorded} />`;
  const earlier = messages.length > LAST_MESSAGES + 1 ? messages.length - LAST_MESSAGES : 0;
  const drawn = (some) => some.map((message) => html`<${Message} message=${message} />`);
  return html`
    ${earlier > 0 && html`<${Fold} summary=${counted(earlier, "earlier message")}>${drawn(messages.slice(0, earlier))}<//>`}
    ${drawn(messages.slice(earlier))}`;
}

/** Why the recorded messages are not all that the model was given, if they are not. */
function promptGap({ inputs, history_elsewhere: isElsewhere }, step) {
  if (isElsewhere) return "Only what this request added is shown. The provider keeps the earlier messages or the instructions.";
  const said = inputs.filter(({ role }) => role !== "system");
  if (said[0]?.results.length) return "Only the newest messages were recorded. The earlier steps have what came before.";
  // No language takes fewer characters than tokens by this much.
  const recorded = inputs.reduce((sum, { text, calls, results }) => sum + text.length + JSON.stringify([calls, results]).length, 0);
  return inputs.length > 0 && step?.input_tokens > 1.5 * recorded && `Only ${counted(inputs.length, "message was", "messages were")} recorded, of a `
    + `prompt of ${count(step.input_tokens)} tokens. The rest may be earlier messages, instructions, tool definitions or media.`;
}

function Prompt({ content, step }) {
  const gap = promptGap(content, step);
  return html`<h3>Prompt</h3>${gap && html`<p class="soft small">${gap}</p>`}<${Messages} messages=${content.inputs} />`;
}

const Pairs = ({ pairs }) => html`<dl class="pairs">
  ${Object.entries(pairs).sort().map(([key, value]) => html`<dt>${key}</dt><dd><${Text} data=${value} /></dd>`)}
</dl>`;

function Content({ row, content }) {
  const { outputs, attributes, resource, events } = content;
  const value = (name, data) => html`<h3>${name}</h3>${data === null ? html`<${Unrecorded} />` : html`<${Text} data=${data} />`}`;
  const prose = (name, text) => text && html`<h3>${name}</h3><${Text} text=${text} />`;
  const folded = (name, pairs) => {
    const size = Object.keys(pairs).length;
    return size > 0 && html`<${Fold} summary="${name} (${size})"><${Pairs} pairs=${pairs} /><//>`;
  };
  const onlyAnError = row.failed && [null, "", row.error, content.error_text].includes(content.result);
  const own = {
    model: () => html`<h3>Reply</h3><${Messages} messages=${outputs} /><${Prompt} content=${content} step=${row.step} />`,
    tool: () => [value("Arguments", content.arguments), !onlyAnError && value("Result", content.result)],
  }[row.role] ?? (() => [prose("Input", content.arguments), prose("Output", content.result)]);
  return html`
    ${own()}
    <div class="raw">
      ${folded("Attributes", attributes)}${folded("Resource", resource)}
      ${events.length > 0 && html`<${Fold} summary="Events (${events.length})">
        ${events.map((event) => html`<h4>${event.name}</h4><${Pairs} pairs=${event.attributes} />`)}
      <//>`}
    </div>`;
}

export function Inspector({ id, row }) {
  const [asked, setAsked] = useState(row.id);
  useEffect(() => {
    const timer = setTimeout(() => setAsked(row.id), 60); // debounced, since a held arrow key passes many rows
    return () => clearTimeout(timer);
  }, [row.id]);
  // Asking for another row cancels the request. The fragment is never sent: it makes this ask again once the trace is scored.
  const { data, error, stale } = useData(asked === row.id && `/api/traces/${id}/waterfall/${asked}${row.step ? "#scored" : ""}`, 0);
  const isLoaded = asked === row.id && !stale;
  const cause = (isLoaded && data?.error_text) || row.error;
  function content() {
    if (!isLoaded) return html`<${Awaited} />`;
    if (data) return html`<${Content} row=${row} content=${data} />`;
    if (error.status !== 404) return html`<${Awaited} error=${error} />`;
    return row.step?.arguments && html`<h3>Arguments</h3><${Text} data=${row.step.arguments} />`;
  }
  return html`<aside key=${row.id} class="inspector" aria-label="The chosen step" tabindex="0">
    <h2 class="line"><${Icon} name=${row.role} /><span>${row.name}</span><${StepMarks} ...${row} /></h2>
    <${Facts} row=${row} />
    ${cause && html`<${ErrorNotice} error=${cause} />`}
    ${row.http_retries > 0 && html`<${Notice} tone="doubt">
      Its request failed and was sent again ${counted(row.http_retries, "time")}, as after a rate limit. Its time includes the waiting.
    <//>`}
    ${row.in_conversation?.retry && !row.step.retry && html`<${Notice} tone="doubt">This retries a call that failed in an earlier turn.<//>`}
    <${SignalNotices} signals=${row.signals} />
    ${content()}
  </aside>`;
}
