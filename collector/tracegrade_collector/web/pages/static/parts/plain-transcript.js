// A conversation for a reviewer: all that was said and done, in words, with no score, signal, cost or model.
import { html } from "../view.js";
import { Fold } from "./basics.js";
import { ErrorNotice, Text, Unrecorded } from "./text.js";

const ENDINGS = { true: "", false: "failed", null: "did not run" };

const spaced = (name) => name.replace(/([a-z])([A-Z])/g, "$1 $2").replaceAll("_", " ").toLowerCase();

function parsed(text) {
  try {
    // A large number, such as an account's, keeps its digits.
    return JSON.parse(text, (_, value, at) => (typeof value === "number" ? (at?.source ?? value) : value));
  } catch {
    return text;
  }
}

/** Models mark emphasis as **this**. It stays text, in a bold element. */
const emphasized = (text) => text.split(/\*\*([^*\n]{1,200})\*\*/).map((part, index) => (index % 2 ? html`<strong>${part}</strong>` : part));

function inWords(value) {
  if (Array.isArray(value)) return value.map(inWords).join("; ") || "none";
  if (value === null || typeof value !== "object") return String(value ?? "none");
  const part = (inner) => (inner && typeof inner === "object" ? `(${inWords(inner)})` : inWords(inner));
  return Object.entries(value).map(([key, inner]) => `${spaced(key)}: ${part(inner)}`).join(", ");
}

function Details({ value, depth = 0 }) {
  const isTable = value && typeof value === "object" && depth < 2 && Object.keys(value).length <= 200;
  if (!isTable || (depth && inWords(value).length < 80)) return html`<${Text} text=${inWords(value)} lines=${40} />`;
  const label = (key) => (Array.isArray(value) ? Number(key) + 1 : spaced(key));
  return html`<dl>${Object.entries(value).map(([key, inner]) => html`<dt>${label(key)}</dt><dd><${Details} value=${inner} depth=${depth + 1} /></dd>`)}</dl>`;
}

function Action({ entry: { step, text, arguments: given, error_text: whole } }) {
  const result = text ?? whole ?? step.error;
  const summary = html`<span dir="auto">
    <strong>${step.kind === "tool" ? spaced(step.tool) : "asking the model"}</strong>
    ${ENDINGS[step.ok] && html` <span class=${step.ok === false ? "bad" : "doubt"}>${ENDINGS[step.ok]}</span>`}
    ${given && html` <span class="soft">${inWords(parsed(given))}</span>`}
    ${result && html`<span class="clipped soft">→ ${inWords(parsed(result)).slice(0, 300)}</span>`}
  </span>`;
  return html`<${Fold} kind="call action" summary=${summary}>
    <div>${result ? html`<${Details} value=${parsed(result)} />` : html`<p>Its result was <${Unrecorded} />.</p>`}</div>
  <//>`;
}

function Entry({ entry }) {
  const { kind, text, step } = entry;
  if (kind === "tool" || step?.ok === false) return html`<${Action} entry=${entry} />`;
  if (kind === "model" && !text) return null;
  return html`<div class="bubble ${kind === "user" ? "user" : "agent"}">
    <small>${kind === "user" ? "User" : "Agent"}</small>
    ${text ? html`<div class="text" dir="auto">${emphasized(text)}</div>` : html`<${Unrecorded} />`}
  </div>`;
}

export const PlainTranscript = ({ turns, instructions }) => html`<div class="card transcript plain">
  <section>
    ${instructions && html`<${Fold} kind="call action" summary="The agent's instructions">
      <div><div class="text" dir="auto">${emphasized(instructions)}</div></div>
    <//>`}
    ${turns.map((turn) => [
      turn.entries.map((entry) => html`<${Entry} entry=${entry} />`),
      turn.ok === false && html`<${ErrorNotice} title="The agent stopped with an error." error=${turn.error_text ?? turn.error} />`,
    ])}
  </section>
</div>`;
