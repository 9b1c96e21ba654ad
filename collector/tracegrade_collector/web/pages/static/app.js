// Picks the page for the address.
import { useAddress, useTitle } from "./navigation.js";
import { ConversationPage } from "./pages/conversation.js";
import { EvalPage } from "./pages/eval.js";
import { EvalsPage } from "./pages/evals.js";
import { OverviewPage } from "./pages/overview.js";
import { QueuePage } from "./pages/queue.js";
import { ReviewPage } from "./pages/review.js";
import { RunPage } from "./pages/run.js";
import { RunsPage } from "./pages/runs.js";
import { SetupPage } from "./pages/setup.js";
import { TopicsPage } from "./pages/topics.js";
import { Empty, Notice } from "./parts/basics.js";
import { Header } from "./parts/header.js";
import { html, render, useErrorBoundary } from "./view.js";

const PAGES = [
  [/^\/$/, OverviewPage],
  [/^\/setup$/, SetupPage],
  [/^\/runs$/, RunsPage],
  [/^\/runs\/([^/]+)$/, RunPage],
  [/^\/runs\/([^/]+)\/conversation$/, ConversationPage],
  [/^\/topics$/, TopicsPage],
  [/^\/review$/, ReviewPage],
  [/^\/review\/([^/]+)$/, QueuePage],
  [/^\/evals$/, EvalsPage],
  [/^\/evals\/([^/]+)$/, EvalPage],
  [/^/, NoPage],
];

function NoPage() {
  useTitle("No such page");
  return html`<${Empty} title="There is no page at this address">
    <p><code>${location.pathname}</code></p>
    <div class="controls"><a class="button primary" href="/">Overview</a><a class="button" href="/runs">All runs</a></div>
  <//>`;
}

function Page({ path, query }) {
  const [fault] = useErrorBoundary((error) => console.error(error));
  if (fault) return html`<${Notice} tone="bad" title="This page could not be drawn">${String(fault)}<//>`;
  const [pattern, Chosen] = PAGES.find(([pattern]) => pattern.test(path));
  return html`<${Chosen} id=${path.match(pattern)[1]} query=${query} />`;
}

function App() {
  const { path, query } = useAddress();
  return html`
    <${Header} path=${path} query=${query} />
    <main id="main" tabindex="-1"><${Page} key=${path} path=${path} query=${query} /></main>`;
}

render(html`<${App} />`, document.getElementById("app"));
