"""The support agent as a service that streams its answer as server-sent events."""

import json
import re
from collections.abc import Iterator

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from openai_agent import agent
from pydantic import BaseModel

app = FastAPI()


class Question(BaseModel):
    input: str
    history: list[dict[str, str]] = []


@app.post("/chat")
def chat(question: Question) -> StreamingResponse:
    def events() -> Iterator[str]:
        for word in re.findall(r"\S+\s*", agent(question.input, question.history)):
            yield f"data: {json.dumps({'delta': word})}\n\n"
        yield "data: [DONE]\n\n"

    return StreamingResponse(events(), media_type="text/event-stream")
