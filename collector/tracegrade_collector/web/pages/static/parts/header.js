// The bar above every page.
import { live, viewer } from "../data.js";
import { SCOPE, link, only } from "../navigation.js";
import { html, useLayoutEffect, useRef, useState } from "../view.js";
import { Icon } from "./icons.js";

function LiveSwitch() {
  const [paused, setPaused] = useState(false);
  const [reached, setReached] = useState(true);
  Object.assign(live, { paused, report: setReached });
  const state = paused ? "Paused" : reached ? "Live" : "Offline";
  const hint = paused ? "Update the page by itself" : reached ? "Stop updating the page" : "The collector does not answer";
  return html`<button class="quiet live ${state.toLowerCase()}" title=${hint} onClick=${() => setPaused(!paused)}>
    <i></i><span>${state}</span>
  </button>`;
}

/** Choosing the system's own scheme goes back to following the system. */
function ThemeSwitch() {
  const [theme, setTheme] = useState(() => localStorage.getItem("theme") ?? "");
  useLayoutEffect(() => {
    document.documentElement.style.colorScheme = theme;
    localStorage.setItem("theme", theme);
    dispatchEvent(new Event("themechange"));
  }, [theme]);
  const other = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark");
  return html`<button class="quiet" aria-label="Light or dark" title="Light or dark"
    onClick=${() => setTheme(theme === other() ? "" : other())}><${Icon} name="theme" /></button>`;
}

function Viewer() {
  const limits = [viewer.tenant, viewer.service, !viewer.mayReview && "read only"].filter(Boolean).join(" · ");
  return html`<span class="viewer small" title="Signed in as ${viewer.name}${limits && ` (${limits})`}">
    <strong>${viewer.name}</strong>${limits && html` <span class="soft">${limits}</span>`}
  </span>`;
}

function skipToContent(event) {
  event.preventDefault();
  document.getElementById("main").focus();
}

export function Header({ path, query }) {
  const scope = useRef("");
  if (["/", "/runs", "/topics", "/review"].includes(path)) scope.current = only(query, SCOPE);
  const section = `/${path.split("/")[1]}`;
  const tab = (to, name, kept = "") =>
    html`<a href=${link(to, kept)} aria-current=${section === to ? "page" : null}>${name}</a>`;
  return html`<header class="top">
    <a class="skip" href="#main" onClick=${skipToContent}>Skip to the content</a>
    <a class="brand" href="/" aria-label="Tracegrade"><img src="/static/logo.svg" alt="" /><span>Tracegrade</span></a>
    <nav aria-label="Pages">
      ${tab("/", "Overview", scope.current)}${tab("/runs", "Runs", scope.current)}${tab("/topics", "Topics", scope.current)}
      ${tab("/review", "Review", scope.current)}${!viewer.tenant && tab("/evals", "Evals")}${!viewer.isCustomer && tab("/setup", "Setup")}
    </nav>
    <${LiveSwitch} /><${ThemeSwitch} />
    ${viewer.name && html`<${Viewer} />`}
    ${viewer.signedIn && html`
      <form method="post" action="/logout"><button class="quiet">Log out</button></form>`}
  </header>`;
}
