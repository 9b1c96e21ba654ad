"""`Options.model` changes the model in the agent's requests, wherever the provider wants it named."""

import json
import shlex

import anthropic
import botocore.auth
import openai
import pytest
from google import genai

from tests.instrumentation.wire.test_bedrock import CONVERSE, CONVERSED, bedrock
from tests.support.command import TRACEGRADE
from tests.support.model_server import ModelServer, Reply
from tests.support.replay import completion, looks_up, serving, write
from tracegrade_scorers import TracegradeError
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.replay.session import Options, replay
from tracegrade_scorers.suite.loading import suite_of

HI = [{"role": "user", "content": "hi"}]
HAIKU = "anthropic.claude-haiku-4-5-20251001-v1:0"


class Provider:
    def __init__(self):
        self.received = []

    def __call__(self, path, headers, body):
        self.received.append((path.partition("?")[0], body.get("model")))
        self.headers, self.body = headers, body
        return {**completion("hello"), **CONVERSED, "data": [{"embedding": [0.5]}], "content": []}


def play(agent, model, config=None, **case):
    suite = suite_of([{"id": "one", "input": "hi", "expectedActions": [], **case}])
    return replay(agent, suite, Config.model_validate(config or {}), Options(iterations=1, model=model))


def test_the_model_is_changed_in_the_body_or_the_path_but_not_for_embeddings_or_the_judge():
    def agent(message):
        openai.OpenAI(base_url=url, api_key="k").chat.completions.create(model="gpt-4o", messages=HI)
        azure = openai.AzureOpenAI(azure_endpoint=url, api_key="k", api_version="2024-10-21")
        azure.chat.completions.create(model="gpt-4o", messages=HI)
        anthropic.Anthropic(base_url=url, api_key="k").messages.create(model="claude", messages=HI, max_tokens=9)
        with genai.Client(api_key="k", http_options={"base_url": url, "api_version": "v1"}) as gemini:
            gemini.models.generate_content(model="gemini-2.5-pro", contents="hi")
        openai.OpenAI(base_url=url, api_key="k").embeddings.create(model="text-embedding-3-small", input="hi")
        return "done"

    with serving(provider := Provider()) as url:
        play(agent, "other", {"judge": {"model": "gpt-4o", "base_url": url}}, checklist=[{"judge": "polite"}])
    assert provider.received == [
        ("/chat/completions", "other"),
        ("/openai/deployments/other/chat/completions", "other"),
        ("/v1/messages", "other"),
        ("/v1/models/other:generateContent", None),
        ("/embeddings", "text-embedding-3-small"),
        ("/chat/completions", "gpt-4o"),
    ]


@pytest.mark.parametrize("sdk", ["boto3", "anthropic"])
def test_a_request_to_bedrock_is_signed_for_the_other_model(sdk, monkeypatch):
    signed_paths = []
    canonical = botocore.auth.SigV4Auth.canonical_request
    monkeypatch.setattr(
        botocore.auth.SigV4Auth,
        "canonical_request",
        lambda signer, request: signed_paths.append(request.url.removeprefix(url)) or canonical(signer, request),
    )

    def agent(message):
        if sdk == "boto3":
            return str(bedrock(type("Server", (), {"url": url})).converse(**CONVERSE))
        keys = {"aws_access_key": "AKIATEST", "aws_secret_key": "hunter2", "aws_region": "us-east-1"}
        client = anthropic.AnthropicBedrock(base_url=url, **keys)
        return str(client.messages.create(model=CONVERSE["modelId"], messages=HI, max_tokens=9))

    with serving(provider := Provider()) as url:
        play(agent, HAIKU)
    path = f"/model/{HAIKU.replace(':', '%3A')}/{'converse' if sdk == 'boto3' else 'invoke'}"
    assert provider.received == [(path, None)] and signed_paths == [path]


def test_a_frameworks_own_span_names_the_other_model():
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def agent(message):
        model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=server.url, api_key="k"))
        return (await Agent(model).run(message)).output

    with ModelServer([Reply("Hello.")]) as server:
        assert play(agent, "gpt-4o-mini")["models"] == ["gpt-4o-mini"]


def test_a_command_is_told_the_model():
    with serving(provider := Provider()) as url:
        request = f"'{url}/v1/chat/completions', {json.dumps({'model': 'gpt-4o', 'messages': HI}).encode()!r}"
        write({"ask.py": f"import urllib.request\nurllib.request.urlopen({request}).read()\nprint('done')"}, ".")
        play(f"cmd:{shlex.quote(TRACEGRADE)} run ask.py", "other")
    assert provider.received == [("/v1/chat/completions", "other")]


def test_model_calls_that_cannot_be_changed_are_not_reported_as_the_other_models():
    with pytest.raises(TracegradeError, match="cannot be changed to other"):
        play(looks_up, "other")
