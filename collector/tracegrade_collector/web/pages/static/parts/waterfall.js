// A trace's spans over time. Only the rows in view are drawn, so its length does not matter.
import { count, duration, money } from "../format.js";
import { go, link } from "../navigation.js";
import { html, useEffect, useLayoutEffect, useMemo, useRef, useState } from "../view.js";
import { Figure } from "./basics.js";
import { Icon } from "./icons.js";
import { Inspector } from "./inspector.js";
import { StepMarks } from "./marks.js";
import { isEssential, isProblem, outline } from "./outline.js";

const ROW = 32; // pixels, as in the style sheet
const DRAWN = 60;
const DEEPEST = 12;

const tokens = (step) => step?.input_tokens > 0 && `${count(step.input_tokens)} → ${count(step.output_tokens)} tokens`;

function Money({ step, field }) {
  const usd = step?.[field];
  const shared = step?.kind === "tool";
  if (!step || (!usd && (shared || field === "waste"))) return html`<span class="number ${field}-cell"></span>`;
  return html`<span class="number ${field}-cell ${shared ? "share" : ""}">
    ${shared ? `(${money(usd)})` : html`<${Figure} text=${money(usd)} />`}
  </span>`;
}

function Bar({ row, whole }) {
  if (row.offset_ms === null) return html`<span class="track"></span>`;
  const [start, length] = [row.offset_ms, Math.max(row.duration_ms, 0)].map((ms) => (100 * ms) / whole);
  const wasted = row.step?.kind === "model" && row.step.cost ? row.step.waste / row.step.cost : Number(isProblem(row));
  return html`<span class="track">
    <i class="bar ${row.failed ? "failed" : row.role}" style=${{ left: `${start}%`, width: `${length}%` }}>
      ${!row.failed && wasted > 0 && html`<i style=${{ width: `${100 * wasted}%` }}></i>`}
    </i>
  </span>`;
}

function Line({ line: { row, depth, branches }, index, selected, open, whole, select, toggle }) {
  return html`<div role="treeitem" id="row-${row.id}" class="span" style=${{ top: `${index * ROW}px` }} aria-level=${depth + 1}
    aria-selected=${String(selected)} aria-expanded=${branches ? String(open) : null} onClick=${() => select(row.id)}>
    <span class="line" style=${{ paddingLeft: `${Math.min(depth, DEEPEST) * 14}px` }}>
      <span class="twist" onClick=${() => branches && toggle(row.id)}>${branches && html`<${Icon} name="next" />`}</span>
      <${Icon} name=${row.role} />
      <span class="clipped" title=${row.name}>${row.name}</span>
      <${StepMarks} ...${row} />
      <span class="clipped hint">${row.error ?? row.step?.arguments ?? (tokens(row.step) || (!row.failed && row.http_status))}</span>
    </span>
    <${Bar} row=${row} whole=${whole} />
    <span class="number time-cell">${row.duration_ms !== null && duration(row.duration_ms)}</span>
    <${Money} step=${row.step} field="cost" /><${Money} step=${row.step} field="waste" />
  </div>`;
}

function Lines({ lines, at, closed, whole, select, toggle }) {
  const port = useRef();
  const [first, setFirst] = useState(0);
  const selected = lines[at];
  const follow = () => setFirst(Math.max(0, Math.floor(port.current.scrollTop / ROW) - 8));
  useLayoutEffect(() => {
    const { scrollTop, clientHeight } = port.current;
    const [top, bottom] = [at * ROW, (at + 1) * ROW - clientHeight];
    const far = top < scrollTop - ROW || bottom > scrollTop + ROW;
    if (selected) port.current.scrollTop = far ? (top + bottom) / 2 : Math.min(top, Math.max(bottom, scrollTop));
    follow();
  }, [selected?.row.id]);
  function press(event) {
    const to = (index) => lines.length && select(lines[Math.max(0, Math.min(lines.length - 1, index))].row.id);
    const open = selected?.branches && !closed.has(selected.row.id);
    const action = {
      ArrowDown: () => to(at + 1),
      ArrowUp: () => to(at - 1),
      PageDown: () => to(at + 15),
      PageUp: () => to(at - 15),
      Home: () => to(0),
      End: () => to(Infinity),
      ArrowLeft: () => (open ? toggle(selected.row.id) : selected?.above && select(selected.above.row.id)),
      ArrowRight: () => (open ? to(at + 1) : selected?.branches && toggle(selected.row.id)),
    }[event.key];
    if (!action || event.altKey || event.metaKey) return;
    event.preventDefault();
    action();
  }
  const start = Math.min(first, Math.max(0, lines.length - DRAWN));
  return html`<div ref=${port} class="spans" role="tree" aria-label="Steps" tabindex="0" onScroll=${follow} onKeyDown=${press}
    aria-activedescendant=${selected ? `row-${selected.row.id}` : null}>
    <div role="none" style=${{ height: `${lines.length * ROW}px` }}>
      ${lines.slice(start, start + DRAWN).map((line, index) => html`
        <${Line} key=${line.row.id} line=${line} index=${start + index} selected=${line === selected}
          open=${!closed.has(line.row.id)} whole=${whole} select=${select} toggle=${toggle} />`)}
    </div>
    ${!lines.length && html`<p class="blank">No step matches.</p>`}
  </div>`;
}

export function Waterfall({ id, rows, query }) {
  const [closed, setClosed] = useState(new Set());
  const [everything, setEverything] = useState(false);
  const [sought, setSought] = useState("");
  const [opening] = useState(() => rows.find((row) => row.step && isProblem(row)) ?? rows.find((row) => row.step) ?? rows[0]);
  const [chosen, select] = useState(query.get("step") ?? opening.id);
  useEffect(() => {
    // Browsers limit how often the address may change, and a held arrow key would exceed that.
    const address = link(location.pathname, "", { step: chosen === opening.id ? null : chosen });
    const timer = setTimeout(() => go(address, { replace: true }), 200);
    return () => clearTimeout(timer);
  }, [chosen]);
  const card = useRef();
  useEffect(() => {
    if (query.has("step") && !scrollY) card.current.scrollIntoView({ block: "nearest" });
  }, []);
  const { whole, problems, inner } = useMemo(() => ({
    whole: rows.reduce((end, row) => Math.max(end, row.offset_ms + row.duration_ms), 0),
    problems: rows.filter((row) => row.step && isProblem(row)),
    inner: rows.some((row) => row.step) ? rows.filter((row) => !isEssential(row)).length : 0,
  }), [rows]);
  const current = rows.find((row) => row.id === chosen) ?? opening;
  const all = everything || !inner || !isEssential(current);
  const lines = useMemo(() => {
    const words = sought.trim().toLowerCase();
    const found = (row) => [row.name, row.error, row.step?.arguments].some((text) => text?.toLowerCase().includes(words));
    return outline(rows, (row) => (all || isEssential(row)) && (!words || found(row)), closed);
  }, [rows, all, sought, closed]);
  const toggle = (rowId) => setClosed(new Set(closed.has(rowId) ? [...closed].filter((other) => other !== rowId) : [...closed, rowId]));
  function nextProblem() {
    const later = new Set(rows.slice(rows.indexOf(current) + 1));
    setClosed(new Set());
    setSought("");
    select((problems.find((row) => later.has(row)) ?? problems[0]).id);
  }
  function showAll({ target: { checked } }) {
    setEverything(checked);
    if (!checked && !isEssential(current)) select(opening.id);
  }
  return html`<section ref=${card} class="card flush waterfall ${whole ? "" : "untimed"}">
    <div class="timeline">
      <header>
        <h2>Steps</h2>
        <div class="controls">
          ${inner > 0 && html`<label><input type="checkbox" checked=${all} onChange=${showAll} />All ${count(rows.length)} spans</label>`}
          ${rows.length > 20 && html`<input type="search" aria-label="Find a step" placeholder="Find a step" value=${sought}
            onInput=${(event) => setSought(event.target.value)} />`}
          ${problems.length > 0 && html`<button onClick=${nextProblem}>Next problem <span class="soft">${count(problems.length)}</span></button>`}
        </div>
      </header>
      <div class="span columns" aria-hidden="true">
        <span>Name</span>
        <span class="track ruler"><span>0</span><span>${duration(whole)}</span></span>
        <span class="number time-cell">Time</span><span class="number">Cost</span><span class="number">Waste</span>
      </div>
      <${Lines} lines=${lines} at=${lines.findIndex((line) => line.row === current)} closed=${closed} whole=${whole || 1}
        select=${select} toggle=${toggle} />
      ${rows.some((row) => row.step?.kind === "tool" && row.step.cost) && html`
        <footer>In brackets: a tool call's share of the model calls, which is not added to them, or a hosted tool's fee.</footer>`}
    </div>
    <${Inspector} id=${id} row=${current} />
  </section>`;
}
