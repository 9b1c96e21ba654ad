// Text from spans, of any length.
import { count, pretty } from "../format.js";
import { html, useMemo, useState } from "../view.js";

/** `data` is a value or its JSON; `text` is prose. Past about `lines`, the rest waits behind a button. */
export function Text({ text, data, lines = 18 }) {
  const [whole, setWhole] = useState(false);
  const all = useMemo(() => text ?? pretty(data), [text, data]);
  const start = all.slice(0, 60 * lines).split("\n", lines).join("\n").trimEnd();
  const long = all.length > start.length + 80;
  return html`<div class=${text === undefined ? "text data" : "text"} dir="auto">
    ${long && !whole ? `${start}…` : all}
    ${long && html`<button class="link" aria-expanded=${String(whole)} onClick=${() => setWhole(!whole)}>
      ${whole ? "Show less" : `Show all ${count(all.length)} characters`}
    </button>`}
  </div>`;
}

export const Unrecorded = () => html`<span class="unknown">not recorded</span>`;

/** An error with its line breaks, however long it is. */
export const ErrorNotice = ({ title, error }) => html`<div class="notice bad error" role="status">
  ${title && html`<strong>${title}</strong>`}${error && html`<${Text} text=${error} lines=${6} />`}
</div>`;
