// The support agent as a Node command, with no dependency. Rules stand in for its model.
// It writes its own OTLP/JSON; any OpenTelemetry SDK that obeys OTEL_EXPORTER_OTLP_ENDPOINT does as well.
import { randomBytes } from "node:crypto";
import { json } from "node:stream/consumers";

const { TRACEPARENT, OTEL_EXPORTER_OTLP_ENDPOINT, TRACEGRADE_REPLAY_STUBS } = process.env;
const [, traceId = randomBytes(16).toString("hex"), parentSpanId] = (TRACEPARENT ?? "").split("-");
const spans = [];

const now = () => String(BigInt(Math.round((performance.timeOrigin + performance.now()) * 1000)) * 1000n);
const post = (url, body) =>
  fetch(url, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });

async function traced(operation, attributes, work) {
  const span = { traceId, parentSpanId, spanId: randomBytes(8).toString("hex"), name: operation };
  span.attributes = Object.entries({ "gen_ai.operation.name": operation, ...attributes }).map(([key, value]) => ({
    key,
    value: typeof value === "number" ? { intValue: value } : { stringValue: value },
  }));
  span.startTimeUnixNano = now();
  try {
    return await work();
  } catch (error) {
    span.status = { code: 2, message: error.message };
    throw error;
  } finally {
    spans.push({ ...span, endTimeUnixNano: now() });
  }
}

// In a replay, ask before running a tool: a stub may answer, and a side effect is refused.
const tool = (name, sideEffects, run) => (args) =>
  traced("execute_tool", { "gen_ai.tool.name": name, "gen_ai.tool.call.arguments": JSON.stringify(args) }, async () => {
    if (!TRACEGRADE_REPLAY_STUBS) return run(args);
    const reply = await post(TRACEGRADE_REPLAY_STUBS, { tool: name, arguments: args, side_effects: sideEffects });
    const stub = await reply.json();
    if (stub.run) return run(args);
    if ("result" in stub) return stub.result;
    throw new Error(stub.error ?? stub.refused);
  });

const findOrder = tool("find_order", false, () => ({ status: "shipped" }));
const refundOrder = tool("refund_order", true, () => {
  throw new Error("A real refund would go here.");
});

async function answer({ input, history }) {
  const usage = { "gen_ai.usage.input_tokens": 300, "gen_ai.usage.output_tokens": 25 };
  await traced("chat", { "gen_ai.request.model": "gpt-4o-mini", ...usage }, () => {});
  const id = [...history.map((message) => message.content), input].join(" ").match(/[A-Z]-\d+/g)?.at(-1);
  if (!id) return "Which order is this about?";
  const order = await findOrder({ order_id: id });
  if (!/refund/i.test(input)) return `Order ${id} has ${order.status}.`;
  return `Order ${id} is refunded. Your reference is ${await refundOrder({ order_id: id })}.`;
}

try {
  console.log(await answer(await json(process.stdin)));
} finally {
  if (OTEL_EXPORTER_OTLP_ENDPOINT) {
    await post(`${OTEL_EXPORTER_OTLP_ENDPOINT}/v1/traces`, { resourceSpans: [{ scopeSpans: [{ spans }] }] });
  }
}
