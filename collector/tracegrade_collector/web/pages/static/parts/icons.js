import { html } from "../view.js";

const STROKES = {
  agent: "M8 2v2.5M3 4.5h10v8H3zM6 8v1M10 8v1",
  model: "M8 2l1.6 4.4L14 8l-4.4 1.6L8 14l-1.6-4.4L2 8l4.4-1.6z",
  tool: "M5.5 4.5L2 8l3.5 3.5M10.5 4.5L14 8l-3.5 3.5",
  workflow: "M2.5 2.5h4v4h-4zM9.5 9.5h4v4h-4zM4.5 6.5v5h5",
  other: "M8 6a2 2 0 100 4 2 2 0 000-4z",
  ok: "M3.5 8.5l3 3 6-7",
  failed: "M4.5 4.5l7 7M11.5 4.5l-7 7",
  unknown: "M4 8h8",
  pending: "M8 2a6 6 0 100 12A6 6 0 008 2zM8 5v3.2l2 1.3",
  next: "M6 4l4 4-4 4",
  download: "M8 2.5v8M4.5 7l3.5 3.5L11.5 7M3 13.5h10",
  copy: "M5.5 5.5h8v8h-8zM10.5 3V2.5h-8v8H3",
  search: "M7 2.5a4.5 4.5 0 100 9 4.5 4.5 0 000-9zM10.5 10.5l3 3",
  chat: "M2.5 3h11v8h-6l-3 2.5V11h-2z",
  theme: "M13.5 9.5a5.8 5.8 0 11-7-7 4.9 4.9 0 007 7z",
};

export const Icon = ({ name }) =>
  html`<svg class="icon ${name}" viewBox="0 0 16 16" aria-hidden="true"><path d=${STROKES[name]} /></svg>`;
