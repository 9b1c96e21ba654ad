// Figures as words. What is not known says so. Python's `formatting.py` prints the same.
export const UNKNOWN = "unknown";

const known = (format) => (value, ...rest) => (value === null || value === undefined ? UNKNOWN : format(value, ...rest));
const fixed = (value, digits) =>
  value.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits });

export const count = known((value) => fixed(value, 0));
export const decimal = known((value, digits = 2) => fixed(value, digits));
export const compact = known((value) => value.toLocaleString("en-US", { notation: "compact", maximumFractionDigits: 1 }));
export const counted = (value, noun, plural = `${noun}s`) => `${count(value)} ${Math.round(value) === 1 ? noun : plural}`;

const NOISE = 1e-12; // what is left when sums of floats cancel

/** To the cent from a dollar up. Below that, four significant digits, so that small amounts still add up. */
export const money = known((usd) => {
  const size = Math.abs(usd);
  if (size < NOISE) return "$0";
  const [whole, fraction] = fixed(size, size >= 1 ? 2 : 3 - size.toExponential().split("e")[1]).split(".");
  return `${usd < 0 ? "-" : ""}$${whole}.${fraction.replace(/0+$/, "").padEnd(2, "0")}`;
});

export const percent = known((share) => {
  if (share > NOISE && share < 0.001) return "<0.1%";
  if (share < 1 - NOISE && share > 0.999) return ">99.9%";
  return `${fixed(share * 100, 1).replace(/\.0$/, "")}%`;
});

// For estimates, as `outcome/wording.py` prints them. A range is rounded outwards.
export const roughPercent = known((share) => percent(share >= 0.01 && share <= 0.99 ? Math.round(share * 100 + 1e-9) / 100 : share));
export const roughRange = ([low, high]) => `${Math.floor(low * 100 + 1e-9)} to ${Math.abs(Math.ceil(high * 100 - 1e-9))}%`;

export const duration = known((ms) => {
  if (ms < 999.5) return `${fixed(ms, ms && ms < 10 ? 1 : 0)} ms`;
  if (ms < 120_000) return `${fixed(ms / 1000, 1)} s`;
  return ms < 7_200_000 ? `${fixed(ms / 60_000, 1)} min` : `${fixed(ms / 3_600_000, 1)} h`;
});

/** In the reader's time zone. */
export function moment(time, { seconds = false } = {}) {
  const date = new Date(time);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  const clock = { hour: "2-digit", minute: "2-digit", second: seconds ? "2-digit" : undefined, hourCycle: "h23" };
  return date.toLocaleString("en-US", { year, month: "short", day: "numeric", ...clock });
}

export const isoSeconds = (ms) => new Date(ms).toISOString().replace(/\.\d+Z$/, "Z");

export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}${/[.?!]$/.test(text) ? "" : "."}`;

function parsedJson(text) {
  const keepDigits = (_, parsed, at) => (typeof parsed === "number" && JSON.rawJSON?.(at.source)) || parsed;
  try {
    return /^\s*[[{"]/.test(text) ? JSON.parse(text, keepDigits) : text;
  } catch {
    return text;
  }
}

function laidOut(value, indent) {
  const inner = `${indent}  `;
  if (typeof value === "string") {
    const nested = value.includes("\\n") ? parsedJson(value) : value; // arguments often travel as JSON within JSON
    if (nested !== value) return laidOut(nested, indent);
    if (value.trimEnd().includes("\n")) return `"""\n${value.replace(/\r?\n$/, "").split(/\r?\n/).map((line) => inner + line).join("\n")}\n${indent}"""`;
  }
  if (value === null || typeof value !== "object" || JSON.isRawJSON?.(value) || !Object.keys(value).length) return JSON.stringify(value);
  const isList = Array.isArray(value);
  const members = Object.entries(value).map(([key, member]) => `${inner}${isList ? "" : `${JSON.stringify(key)}: `}${laidOut(member, inner)}`);
  return `${isList ? "[" : "{"}\n${members.join(",\n")}\n${indent}${isList ? "]" : "}"}`;
}

/** JSON, or text that holds JSON, indented. Large numbers keep their digits, and a string of several lines, such as code, its lines. */
export function pretty(value) {
  const parsed = typeof value === "string" ? parsedJson(value) : value;
  if (typeof parsed === "string") return parsed.includes("\n") ? parsed : value;
  try {
    return laidOut(parsed, "");
  } catch {
    return String(value); // nested too deeply
  }
}

// On an axis, where the values are round.
export const roundDuration = (ms) => (ms ? duration(ms).replace(".0 ", " ") : "0");
export const roundMoney = (usd) => `$${usd >= 1000 ? compact(usd) : +usd.toPrecision(3)}`;
