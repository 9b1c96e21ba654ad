"""Every HTTP client behind one interface, and one model call to make with it."""

import asyncio
import json
import urllib.error
import urllib.request
from dataclasses import dataclass

import aiohttp
import httpx
import httpx2
import requests
import urllib3

from tests.support.canned_server import events

PATH = "/v1/chat/completions"
ASK = {"model": "gpt-4o", "messages": [{"role": "user", "content": "hi"}]}
ASK_STREAM = {**ASK, "stream": True, "stream_options": {"include_usage": True}}
USAGE = {"prompt_tokens": 1000, "completion_tokens": 50}
WHOLE = {"id": "c1", "model": "gpt-4o", "choices": [{"message": {"content": "hello"}}], "usage": USAGE}
CHUNKS = [{"id": "c1", "choices": [{"delta": {"content": text}}]} for text in ("hel", "lo")]
_NO_VERIFICATION = {"verify": False}  # loading the certificates would be most of each test's time


def streamed(**options):
    return events(*CHUNKS, {"choices": [], "usage": USAGE}, "[DONE]", **options)


def model_spans(spans):
    return [span for span in spans if "server.address" in span.attributes]


@dataclass
class Got:
    status: int
    body: bytes


def _collect(status, chunks, on_chunk):
    """`on_chunk` is called for each piece, and ends the reading by returning true."""
    body = b""
    for chunk in chunks:
        body += chunk
        if on_chunk(chunk):
            break
    return Got(status, body)


async def _collect_async(status, chunks, on_chunk):
    body = b""
    async for chunk in chunks:
        body += chunk
        if on_chunk(chunk):
            break
    return Got(status, body)


def _httpx(module):
    def post(url, document, headers=None, on_chunk=None):
        with module.Client(**_NO_VERIFICATION) as client:
            if not on_chunk:
                response = client.post(url, json=document, headers=headers)
                assert response.elapsed is not None
                return Got(response.status_code, response.content)
            with client.stream("POST", url, json=document, headers=headers) as response:
                return _collect(response.status_code, response.iter_bytes(), on_chunk)

    async def post_async(url, document, headers=None, on_chunk=None):
        async with module.AsyncClient(**_NO_VERIFICATION) as client:
            if not on_chunk:
                response = await client.post(url, json=document, headers=headers)
                return Got(response.status_code, response.content)
            async with client.stream("POST", url, json=document, headers=headers) as response:
                return await _collect_async(response.status_code, response.aiter_bytes(), on_chunk)

    return post, _blocking(post_async)


def _blocking(post):
    return lambda *args, **kwargs: asyncio.run(post(*args, **kwargs))


def _requests(url, document, headers=None, on_chunk=None):
    with requests.post(url, json=document, headers=headers, stream=bool(on_chunk)) as response:
        if not on_chunk:
            return Got(response.status_code, response.content)
        return _collect(response.status_code, response.iter_content(512), on_chunk)


def _urllib3(url, document, headers=None, on_chunk=None):
    with urllib3.PoolManager(retries=False) as pool:
        response = pool.request("POST", url, body=json.dumps(document), headers=headers, preload_content=not on_chunk)
        if not on_chunk:
            return Got(response.status, response.data)
        with response:
            return _collect(response.status, response.stream(decode_content=True), on_chunk)


def _urllib(url, document, headers=None, on_chunk=None):
    request = urllib.request.Request(url, json.dumps(document).encode(), headers or {})
    try:
        response = urllib.request.urlopen(request)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return _collect(response.status, response, on_chunk) if on_chunk else Got(response.status, response.read())


async def _aiohttp(url, document, headers=None, on_chunk=None):
    async with aiohttp.ClientSession() as session, session.post(url, json=document, headers=headers) as response:
        if not on_chunk:
            return Got(response.status, await response.read())
        return await _collect_async(response.status, response.content, on_chunk)


CLIENTS = {
    **dict(zip(("httpx", "httpx async"), _httpx(httpx), strict=True)),
    **dict(zip(("httpx2", "httpx2 async"), _httpx(httpx2), strict=True)),
    "requests": _requests,
    "urllib3": _urllib3,
    "urllib": _urllib,
    "aiohttp": _blocking(_aiohttp),
}


def read_on(chunk):
    return False
