// Everything about the chosen row of a waterfall.
import { useData } from "../data.js";
import { count, counted, duration, money } from "../format.js";
import { html, useEffect, useState } from "../view.js";
import { Awaited, Figure, Fold } from "./basics.js";
import { Icon } from "./icons.js";
import { StepMarks } from "./marks.js";
import { SignalNotices } from "./signals.js";
import { Text, Unrecorded } from "./text.js";

const LAST_MESSAGES = 3;
const CAUSES = { retry: "a retry", failed_tool: "a failure", redundant: "a redundant call" };

function Facts({ row: { step, duration_ms: ms } }) {
  const facts = [["Time", ms === null ? null : duration(ms)]];
  if (step?.kind === "model") {
    const cached = step.cached_input_tokens ? ` (${count(step.cached_input_tokens)} cached)` : "";
    facts.push(["Tokens in", count(step.input_tokens) + cached], ["Tokens out", count(step.output_tokens)]);
  }
  if (step) facts.push([step.kind === "model" ? "Cost" : "Cost of asking", money(step.cost)]);
  if (step?.waste) facts.push([step.waste_kind ? `Waste, from ${CAUSES[step.waste_kind]}` : "Waste", money(step.waste), "waste"]);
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

const Pairs = ({ pairs }) => html`<dl class="pairs">
  ${Object.entries(pairs).sort().map(([key, value]) => html`<dt>${key}</dt><dd><${Text} data=${value} /></dd>`)}
</dl>`;

function Content({ row, content }) {
  const { inputs, outputs, attributes, resource, events } = content;
  const value = (name, data) => html`<h3>${name}</h3>${data === null ? html`<${Unrecorded} />` : html`<${Text} data=${data} />`}`;
  const prose = (name, text) => text && html`<h3>${name}</h3><${Text} text=${text} />`;
  const folded = (name, pairs) => {
    const size = Object.keys(pairs).length;
    return size > 0 && html`<${Fold} summary="${name} (${size})"><${Pairs} pairs=${pairs} /><//>`;
  };
  const onlyAnError = row.failed && (!content.result || content.result === row.error);
  const own = {
    model: () => html`<h3>Reply</h3><${Messages} messages=${outputs} /><h3>Prompt</h3><${Messages} messages=${inputs} />`,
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
  // The fragment is never sent. It makes this ask again once the trace is scored, when there is more to tell.
  const { data, error, stale } = useData(`/api/traces/${id}/waterfall/${asked}${row.step ? "#scored" : ""}`, 0);
  function content() {
    if (asked !== row.id || stale) return html`<${Awaited} />`;
    if (data) return html`<${Content} row=${row} content=${data} />`;
    if (error.status !== 404) return html`<${Awaited} error=${error} />`;
    return row.step?.arguments && html`<h3>Arguments</h3><${Text} data=${row.step.arguments} />`;
  }
  return html`<aside key=${row.id} class="inspector" aria-label="The chosen step" tabindex="0">
    <h2 class="line"><${Icon} name=${row.role} /><span>${row.name}</span><${StepMarks} ...${row} /></h2>
    <${Facts} row=${row} />
    ${row.error && html`<p class="notice bad">${row.error}</p>`}
    <${SignalNotices} signals=${row.signals} />
    ${content()}
  </aside>`;
}
