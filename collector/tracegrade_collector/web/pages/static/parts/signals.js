// What the signals found in a run or a conversation, with their evidence.
import { html } from "../view.js";
import { Badge, Notice } from "./basics.js";

export const signalName = (name) => name.replace("_id", " id").replaceAll("_", " ");

/** Those that point at one step. */
export const signalsAt = (signals, spanId) => signals.filter((signal) => signal.span_id === spanId);

export const SignalMarks = ({ signals = [] }) => [...new Map(signals.map((each) => [each.name, each])).values()]
  .map(({ name, evidence }) => html`<${Badge} tone="signal" title=${evidence}>${signalName(name)}<//>`);

export const SignalNotices = ({ signals = [], linked = false }) => signals.map(({ name, evidence, trace_id: id, span_id: step }) => html`
  <${Notice} tone="signal" title="Signal: ${signalName(name)}."
    action=${linked && step && html`<a href="/runs/${id}?step=${step}">Open this step</a>`}>
    <span dir="auto">${evidence}</span>
  <//>`);

export const UncheckedSignals = ({ run: { unchecked_signals: names } }) => names.length > 0 && html`<p class="soft small">
  Not checked for ${names.map(signalName).join(", ")}: content is missing or cut, is in a language that the signals do not know, or
  was scored before there were signals.
</p>`;
