// Which rows of a waterfall are shown, and how deep.

const isWasteful = (step) => step?.retry || step?.redundant || step?.loop;

export const isProblem = (row) =>
  row.failed || Boolean(isWasteful(row.step) || isWasteful(row.in_conversation) || row.http_retries || row.signals.length);

/** The rest are a framework's inner workings, HTTP requests that needed no retry, and second reports of one call. */
export const isEssential = (row) => Boolean(row.step) || row.is_attempt || row.role === "agent" || row.parent === null;

/** Lines of {row, depth, above, branches}: `rows` without those that are not `wanted`, or lie below a `closed` id. */
export function outline(rows, wanted, closed) {
  const nearest = new Map(); // for each row, its own line or else the nearest one above it
  const lines = [];
  for (const row of rows) {
    const above = nearest.get(row.parent);
    if (!wanted(row)) {
      nearest.set(row.id, above);
      continue;
    }
    const hidden = Boolean(above) && (above.hidden || closed.has(above.row.id));
    const line = { row, above, hidden, depth: above ? above.depth + 1 : 0, branches: false };
    if (above) above.branches = true;
    nearest.set(row.id, line);
    if (!hidden) lines.push(line);
  }
  return lines;
}
