"""Microseconds that the model door adds to a POST which is not a model call, for each HTTP client.

A request over a socket takes hundreds of microseconds and varies by more than the door costs. So each client's sending
method is replaced by one that returns at once, and that is timed with the door in front of it and without.
"""

import asyncio
import statistics
import time
import urllib.request

import aiohttp
import httpx
import urllib3

import tracegrade

URL = "https://shop.example/api/orders/7/items"
CALLS = 5000


def nothing(*args, **kwargs):
    return None


async def nothing_async(*args, **kwargs):
    return None


def microseconds(function, *args):
    started = time.thread_time()
    for _ in range(CALLS):
        if result := function(*args):
            next(result.__await__(), None)
    return (time.thread_time() - started) / CALLS * 1e6


async def main():
    httpx.Client.send = urllib3.HTTPConnectionPool.urlopen = urllib.request.AbstractHTTPHandler.do_open = nothing
    httpx.AsyncClient.send = aiohttp.ClientSession._request = nothing_async
    tracegrade.init(endpoint="in-process:")
    request = httpx.Request("POST", URL, json={})
    async with aiohttp.ClientSession() as session:
        clients = {
            "httpx": (httpx.Client.send, None, request),
            "httpx, async": (httpx.AsyncClient.send, None, request),
            "urllib3 (requests, botocore)": (
                urllib3.HTTPConnectionPool.urlopen,
                urllib3.connection_from_url(URL),
                "POST",
                request.url.path,
            ),
            "aiohttp": (aiohttp.ClientSession._request, session, "POST", URL),
            "urllib": (urllib.request.AbstractHTTPHandler.do_open, None, None, urllib.request.Request(URL, b"{}")),
        }
        for name, (method, *args) in clients.items():
            added = [microseconds(method, *args) - microseconds(method.__wrapped__, *args) for _ in range(15)]
            print(f"{name}: {statistics.median(added):.1f} µs")


asyncio.run(main())
