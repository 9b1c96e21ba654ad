// A trend, drawn by uPlot.
import { html, useEffect, useRef, useState } from "../view.js";
import { Card } from "./basics.js";

const HEIGHT = 150;
const FONT = "11px Inter, system-ui, sans-serif";
export const WHOLE_STEPS = [1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9].flatMap((power) => [power, 2 * power, 5 * power]);
export const MS_STEPS = [
  ...WHOLE_STEPS.filter((ms) => ms <= 20_000),
  ...[0.5, 1, 2, 5, 10, 30].map((minutes) => minutes * 60_000),
  ...WHOLE_STEPS.map((hours) => hours * 3_600_000),
];
const DAY = "{MMM} {D}";
// uPlot's table: the least step in seconds, the label, and what is added when the year, month or day changes.
const TIME_LABELS = [
  [365 * 86400, "{YYYY}", null, null, null, null, null, null, 1],
  [28 * 86400, "{MMM} ’{YY}", null, null, null, null, null, null, 1],
  [86400, DAY, null, null, null, null, null, null, 1],
  [60, "{HH}:{mm}", null, null, null, null, null, null, 1],
  [0.001, "{HH}:{mm}:{ss}", null, null, null, null, null, null, 1],
];

/** A canvas cannot read CSS variables, so an element resolves them. */
const colour = (name) => (plot) => {
  plot.root.style.color = `var(--${name})`;
  return getComputedStyle(plot.root).color;
};

/** The points to mark: all if they are few, else those that no line reaches. */
function dotted(plot, series) {
  const values = plot.data[series];
  const alone = (index) => [values[index - 1], values[index + 1]].every((value) => (value ?? null) === null);
  return [...values.keys()].filter((index) => values[index] !== null && (values.length <= 20 || alone(index)));
}

function options(latest, setHovered) {
  const { series, bars, steps, tick, xLabel, onZoom } = latest.current;
  const axis = { stroke: colour("soft"), font: FONT, ticks: { show: false } };
  const halfStep = () => latest.current.step / 2;
  const shape = ({ tone }) =>
    bars
      ? { fill: colour(tone), width: 0, paths: uPlot.paths.bars({ size: [0.76, 28] }), points: { show: false } }
      : { stroke: colour(tone), width: 1.75, points: { size: 4.5, fill: colour(tone), show: true, filter: dotted } };
  const xTicks = xLabel
    ? { incrs: WHOLE_STEPS, values: (_, ticks) => ticks.map((x) => latest.current.xLabel(x)) }
    : { values: TIME_LABELS };
  function zoom(plot) {
    const { left, width } = plot.select;
    plot.setSelect({ width: 0, height: 0 }, false);
    if (width > 8) latest.current.onZoom(...[left, left + width].map((x) => plot.posToVal(x, "x") * 1000));
  }
  return {
    width: 300,
    height: HEIGHT,
    padding: [8, 20, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { x: Boolean(onZoom), setScale: false } },
    scales: {
      x: { time: !xLabel, range: ({ data: [xs] }) => [xs[0] - halfStep(), xs.at(-1) + halfStep()] },
      y: { range: (_, __, most) => [0, latest.current.top ?? (most * 1.08 || 1)] },
    },
    axes: [
      { ...axis, ...xTicks, size: 24, space: 64, grid: { show: false } },
      {
        ...axis,
        ...(steps && { incrs: steps }),
        size: 56,
        space: 24,
        grid: { stroke: colour("rule"), width: 1 },
        values: (_, ticks) => ticks.map(tick),
      },
    ],
    series: [{}, ...series.map(shape)],
    hooks: { setCursor: [(plot) => setHovered(plot.cursor.idx)], setSelect: [zoom] },
  };
}

function Plot(props) {
  const { title, xs, series, format, describe } = props;
  const [holder, plot, latest] = [useRef(), useRef(), useRef()];
  const [hovered, setHovered] = useState(null);
  latest.current = props;
  const data = [xs, ...series.map(({ values }) => values)];
  useEffect(() => {
    plot.current = new uPlot(options(latest, setHovered), data, holder.current);
    const sizes = new ResizeObserver(([box]) => plot.current.setSize({ width: box.contentRect.width, height: HEIGHT }));
    const redraw = () => plot.current.redraw(true, true);
    const stop = new AbortController();
    sizes.observe(holder.current);
    document.fonts.ready.then(redraw);
    addEventListener("themechange", redraw, { signal: stop.signal });
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw, { signal: stop.signal });
    return () => {
      stop.abort();
      sizes.disconnect();
      plot.current.destroy();
    };
  }, []);
  useEffect(() => plot.current.setData(data), [JSON.stringify(data)]);
  return html`<div class="plot">
    <div ref=${holder} role="img" aria-label="${title} over time"></div>
    ${hovered !== null && hovered < xs.length && html`<div class="tip ${hovered > xs.length / 2 ? "left" : "right"}">
      <strong>${describe(hovered)}</strong>
      ${series.map(({ name, tone, values }) => html`<p><i class="swatch ${tone}"></i>${name}<b>${format(values[hovered])}</b></p>`)}
    </div>`}
  </div>`;
}

/**
 * `series` is a list of {name, tone, values}, `step` apart on `xs`; as `bars`, each is a part of the one before it.
 * `xs` are Unix seconds unless there is an `xLabel`. `describe(index)` heads the tip. `steps` are the distances that
 * the y axis may have between its `tick`s.
 */
export function Chart(props) {
  const { title, series, missing } = props;
  const legend = html`<p class="legend">
    ${series.length > 1 && series.map(({ name, tone }) => html`<span><i class="swatch ${tone}"></i>${name}</span>`)}
  </p>`;
  const drawable = series.some(({ values }) => values.some((value) => value !== null));
  return html`<${Card} title=${title} aside=${legend} kind="chart">
    ${drawable ? html`<${Plot} ...${props} />` : html`<p class="blank">${missing}</p>`}
  <//>`;
}
