"""Names that the instrumentation writes and the readers look for."""

SCOPE = "tracegrade"  # the instrumentation scope of our own spans

# On every span below `context(...)`.
SESSION = "gen_ai.conversation.id"
USER = "user.id"
TENANT = "tenant.id"
METADATA_PREFIX = "tracegrade.metadata."

# On a tool span: keyed digests of the values before masking and cutting, so that repeats still show.
# They are written only where the recorded text is absent, masked or cut.
ARGUMENTS_DIGEST = "tracegrade.tool.arguments_digest"
RESULT_DIGEST = "tracegrade.tool.result_digest"
# Likewise: which signs of failure the whole result showed. See `failure_signs`.
SIGN_CHECKS = "tracegrade.tool.sign_checks"

# On a tool span, when true.
SIDE_EFFECTS = "tracegrade.tool.side_effects"
REPEATABLE = "tracegrade.tool.repeatable"
HANDOVER = "tracegrade.tool.handover"
STUBBED = "tracegrade.tool.stubbed"
ASKED_AS = "tracegrade.tool.asked_as"  # the name by which a replay knows a tool that has several
RECORDED_ELSEWHERE = "tracegrade.recorded_elsewhere"  # on another library's span for a model call that we record too
PENDING = "tracegrade.tool.pending"  # it waits for approval, or was interrupted
UNANSWERED = "tracegrade.tool.unanswered"  # beside PENDING: the transcript ends before its result
STEERS = "tracegrade.tool.steers"  # the framework's own tool, which only hands over or ends the run
ANSWERS = "tracegrade.tool.answers"  # the model gives its answer through it, so it is no action

# On an agent span: the request and the answer as plain text.
INPUT = "tracegrade.input"
OUTPUT = "tracegrade.output"

# On a model-call span, when true: the request refers to messages or instructions that the provider keeps.
STORED_PROMPT = "tracegrade.request.stored_prompt"
# On a model-call span: HTTP attempts that failed and were made again inside the provider's SDK.
HIDDEN_RETRIES = "tracegrade.http.retries"
# On a model-call span: what the provider billed, in USD.
COST = "gen_ai.usage.cost"
# The same, only where it is the provider's own word. Other libraries put their estimates in `COST`.
BILLED = "tracegrade.usage.billed"
# As JSON: the provider's whole usage object, and the billed calls of its own tools that the object does not count.
WHOLE_USAGE = "tracegrade.usage.whole"
HOSTED_CALLS = "tracegrade.usage.hosted_calls"
SERVICE_TIER = "gen_ai.response.service_tier"

# Operations that a provider bills and that are no model calls. The second is a request in a format that we cannot read.
EMBEDDINGS = "embeddings"
UNREAD_REQUEST = "unread_request"
SIDE_OPERATIONS = (EMBEDDINGS, UNREAD_REQUEST)
# The result of a model call that ran in the background. Its span lies below that call's.
FETCH_RESPONSE = "fetch_response"

# True on every span made during a golden replay. Such traces never become production runs.
REPLAY = "tracegrade.replay"
# The same in `tracestate`, which any OpenTelemetry SDK hands down to the spans of a replayed request.
REPLAY_TRACE_STATE = "tracegrade=replay"

# Span events. The first has the attribute `reason`; the second has the conventions' `gen_ai.evaluation.*`.
HUMAN_INTERVENTION_EVENT = "tracegrade.human_intervention"
EVALUATION_EVENT = "gen_ai.evaluation.result"
# A model call was not made, because of a limit. It has the attribute `reason`.
LIMIT_EVENT = "tracegrade.limit_exceeded"

# The conventions' own.
ARGUMENTS = "gen_ai.tool.call.arguments"
RESULT = "gen_ai.tool.call.result"
CALL_ID = "gen_ai.tool.call.id"
INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"
TOOL_DEFINITIONS = "gen_ai.tool.definitions"
OPERATION = "gen_ai.operation.name"
# On a model call that a cassette answered: how long the provider took when it was recorded.
RECORDED_MS = "tracegrade.cassette.recorded_ms"
