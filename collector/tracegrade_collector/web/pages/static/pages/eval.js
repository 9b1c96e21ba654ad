// One stored report, as `tracegrade eval` wrote it.
import { useData } from "../data.js";
import { useTitle } from "../navigation.js";
import { Awaited, Card, Outcome, Time } from "../parts/basics.js";
import { CaseChanges } from "../parts/case-changes.js";
import { Icon } from "../parts/icons.js";
import { Text } from "../parts/text.js";
import { html, useState } from "../view.js";
import { EvalMarks, VERDICTS, evalName } from "./evals.js";

const LABELS = ["suite", "service", "agent", "branch", "commit"];

/** The frame keeps the report's own styles apart, and runs no script. It grows with its content. */
function Report({ entry }) {
  const [unreadable, setUnreadable] = useState(false);
  function fit({ target: frame }) {
    const page = frame.contentDocument;
    if (page?.contentType !== "text/html") return setUnreadable(true);
    Object.assign(page.body.style, { maxWidth: "none", padding: 0, display: "flow-root" });
    new ResizeObserver(() => (frame.style.height = `${page.body.offsetHeight + 1}px`)).observe(page.body);
  }
  if (unreadable) {
    return html`<${Card} title="This is not a whole report from tracegrade eval, so it is shown as it was posted">
      <${Text} data=${entry.report} />
    <//>`;
  }
  return html`<iframe class="report" title="The report" sandbox="allow-same-origin allow-top-navigation-by-user-activation" src="/evals/${entry.id}/report" onLoad=${fit}></iframe>`;
}

function openInReport(traceId) {
  const failure = document.querySelector("iframe.report")?.contentDocument.getElementById(`run-${traceId}`);
  if (!failure) return;
  failure.closest("details").open = true;
  setTimeout(() => failure.scrollIntoView(), 50); // once the frame has grown
}

export function EvalPage({ id, query }) {
  const { data: entry, error } = useData(`/api/evals/${id}`, 0);
  useTitle(entry ? `Eval ${evalName(entry)}` : "Eval");
  if (!entry) return html`<${Awaited} error=${error} action=${html`<a class="button" href="/evals">All evals</a>`} />`;
  return html`<div class="stack">
    <div>
      <div class="heading tight">
        <h1 class="line"><${Outcome} ok=${entry.passed} words=${VERDICTS} /><span class="clipped">Eval of ${evalName(entry)}</span><${EvalMarks} entry=${entry} /></h1>
        <div class="controls">
          <a class="button" href="/evals/${id}/report" download="report-${id}.html"><${Icon} name="download" />HTML</a>
          <a class="button" href="/api/evals/${id}" download="eval-${id}.json"><${Icon} name="download" />JSON</a>
        </div>
      </div>
      <p class="identity">
        <${Time} at=${entry.time} />
        ${LABELS.map((name) => entry[name] && html`<span><span>${name}</span> ${entry[name]}</span>`)}
      </p>
    </div>
    <${CaseChanges} entry=${entry} query=${query} open=${openInReport} />
    <${Report} entry=${entry} />
  </div>`;
}
