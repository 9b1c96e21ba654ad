// The alerts that are firing, whatever the page is narrowed to.
import { useData } from "../data.js";
import { counted, moment, sentence } from "../format.js";
import { html, useState } from "../view.js";
import { Notice } from "./basics.js";

const FIRST = 3;
const EXAMPLE = / \(([0-9a-f]{32})\)$/;

function Alert({ name, detail, time }) {
  const example = detail.match(EXAMPLE)?.[1];
  return html`<${Notice} tone="bad" title="Firing since ${moment(time)}: ${name}."
    action=${example && html`<a class="button" href="/runs/${example}">See the run</a>`}>
    ${sentence(detail.replace(EXAMPLE, ""))}
  <//>`;
}

export function Alerts() {
  const { data, error } = useData("/api/alerts", 15);
  const firing = data?.firing ?? [];
  const [all, setAll] = useState(false);
  if (error?.status) return html`<${Notice} tone="doubt" title="Whether an alert is firing is not known.">${sentence(error.message)}<//>`;
  const shown = all ? firing : firing.slice(0, FIRST);
  return firing.length > 0 && html`<section class="alerts" aria-label="Alerts">
    ${shown.map((alert) => html`<${Alert} key=${alert.id} ...${alert} />`)}
    ${shown.length < firing.length && html`
      <button class="link" onClick=${() => setAll(true)}>Show ${counted(firing.length - FIRST, "more alert")}</button>`}
  </section>`;
}
