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

/** JSON, or text that holds JSON, indented. Only blanks change, so large numbers keep their digits. */
export function pretty(value) {
  if (typeof value !== "string") return JSON.stringify(value, null, 2);
  if (!/^\s*[[{]/.test(value)) return value;
  const keepDigits = (_, parsed, at) => (typeof parsed === "number" && JSON.rawJSON?.(at.source)) || parsed;
  try {
    return JSON.stringify(JSON.parse(value, keepDigits), null, 2);
  } catch {
    return value;
  }
}

// On an axis, where the values are round.
export const roundDuration = (ms) => (ms ? duration(ms).replace(".0 ", " ") : "0");
export const roundMoney = (usd) => `$${usd >= 1000 ? compact(usd) : +usd.toPrecision(3)}`;
