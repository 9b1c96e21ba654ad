"""What of a value may be recorded: masked, cut to size, or only its keyed digest."""

import hashlib
import os
from collections.abc import Sequence
from typing import Any

import orjson

from tracegrade._shared.failure_signs import check_signs
from tracegrade._shared.json_values import cut, shrink, to_json, to_text
from tracegrade._shared.known_signs import known_signs
from tracegrade._shared.masking import Masker
from tracegrade._shared.messages import call_result, tool_result_from
from tracegrade._shared.semconv_messages import SemconvMessage
from tracegrade._shared.values import parsed

# A secret that straddles the cut must still be whole when the rules look for it.
_MASKING_OVERLAP = 4096
_VALUES_PER_HISTORY = 16
_PAYLOAD_KEYS = {
    "tool_call": ("arguments",),
    "tool_call_response": ("response", "result"),
    "server_tool_call": ("server_tool_call",),
    "server_tool_call_response": ("server_tool_call_response",),
}
_STRUCTURE_KEYS = ("type", "id", "name", "is_error", "modality", "arguments_digest", "response_digest", "sign_checks")
_DIGEST_KEY = hashlib.sha256(os.fsencode(os.environ.get("TRACEGRADE_DIGEST_KEY", "")) or os.urandom(32)).digest()


def digest(value: object) -> str:
    canonical = to_json(parsed(value), sort=True)
    return hashlib.blake2b(canonical.encode(), key=_DIGEST_KEY, digest_size=12).hexdigest()


def sign_checks(result: object) -> str:
    """For a result on a tool's span that the readers will not see whole."""
    return check_signs(call_result(to_text(result)), known_signs())


class ContentPolicy:
    def __init__(self) -> None:
        self.capture = True
        self.limit = 16_384
        self.masker = Masker()

    def text(self, value: object) -> str:
        """Masked and cut, whether or not content is captured."""
        return self._safe(to_text(value))

    def long_text(self, value: object) -> str:
        """Likewise, with as much room as a history has."""
        return self._safe(to_text(value), self.limit * _VALUES_PER_HISTORY)

    def record(self, attributes: dict[str, Any], key: str, digest_key: str, value: object) -> None:
        if self.capture:
            whole = to_text(value)
            attributes[key] = safe = self._safe(whole)
            if safe == whole:
                return
        attributes[digest_key] = digest(value)

    def messages(self, messages: Sequence[SemconvMessage]) -> str:
        """Messages as JSON. Past the limit the oldest lose their content first, and all keep their structure."""
        room = self.limit * _VALUES_PER_HISTORY if self.capture else 0
        recorded = []
        for message in reversed(messages):
            parts = [self._part(part, keep=room > 0) for part in message.get("parts") or ()]
            recorded.append(to_json({**message, "parts": parts}))
            room -= len(recorded[-1])
        return f"[{','.join(reversed(recorded))}]"

    def _part(self, part: SemconvMessage, keep: bool) -> SemconvMessage:
        safe = {key: part[key] for key in _STRUCTURE_KEYS if part.get(key) is not None}
        for key in _PAYLOAD_KEYS.get(part.get("type", ""), ("content",)):
            if key not in part or part.get("type") == "blob":
                continue
            value = part[key]
            if keep:
                whole = to_text(value)
                text = self._safe(whole)
                safe[key] = text if isinstance(value, str) else _loaded(text)
                if text == whole:
                    continue
            elif key == "content" and self.capture:
                safe[key] = "…[cut]"
            if key in ("arguments", "server_tool_call"):
                safe.setdefault("arguments_digest", digest(value))
            elif key != "content":
                safe.setdefault("response_digest", digest(value))
                safe.setdefault("sign_checks", check_signs(tool_result_from(part), known_signs()))
        return safe

    def _safe(self, text: str, limit: int | None = None) -> str:
        limit = limit or self.limit
        if len(text) <= limit:
            return self.masker.mask(text)
        value = parsed(text)
        if isinstance(value, str):
            head = self.masker.mask(text[: limit + _MASKING_OVERLAP])
            return f"{head[:limit]}…[cut {len(text) - limit} characters]"
        try:
            masked = self.masker.mask_value(shrink(value, limit + _MASKING_OVERLAP))
            return to_json(shrink(masked, limit))
        except RecursionError:
            return cut(self.masker.mask(text[: limit + _MASKING_OVERLAP]), limit)


def _loaded(text: str) -> object:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return text


policy = ContentPolicy()
