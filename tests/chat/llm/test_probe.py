"""A model endpoint's "Test", against servers that each fall short in one way."""

import asyncio
import json
import re

import pytest
from aiohttp import web

from benchmarks.harness import free_port
from chat.models import ModelEndpoint
from tests.browsing import Admin, path_of, words
from tests.world import service

KEY = "the-models-key"
CALL = {
    "tool_calls": [{"index": 0, "id": "1", "function": {"name": "get_time", "arguments": "{}"}}]
}


def model(habit):
    async def answer(request):
        body = await request.json()
        if habit == "wrong key":
            return web.json_response({"error": request.headers["Authorization"]}, status=401)
        if habit == "web page":
            return web.Response(text="<html>Welcome</html>")
        if habit == "silent":
            await asyncio.Event().wait()
        if (habit == "no tools" and "tools" in body) or (habit == "no stream" and "stream" in body):
            return web.json_response({"error": "not supported"}, status=400)
        if habit == "ignores stream" or "stream" not in body:
            return web.json_response({"choices": [{"message": {"content": "OK"}}]})
        delta = CALL if "tools" in body and habit != "only words" else {"content": "OK"}
        return web.Response(
            text=f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\ndata: [DONE]\n\n"
        )

    return answer


@pytest.mark.parametrize(
    ("habit", "verdicts", "why"),
    [
        ("good", "Yes Yes Yes", "It called the tool"),
        ("only words", "Yes Yes No", "It did not call the tool"),
        ("no tools", "Yes Yes No", "not supported"),
        ("no stream", "Yes No Unknown", "not supported"),
        ("ignores stream", "Yes No Unknown", "A chat needs a stream"),
        ("wrong key", "No Unknown Unknown", "The key was refused"),
        ("web page", "No Unknown Unknown", "Check the base URL"),
        ("silent", "No Unknown Unknown", "silent for 0.2 s"),
        ("absent", "No Unknown Unknown", "The connection failed"),
    ],
)
async def test_it_says_whether_a_model_answers_streams_and_calls_tools(site, habit, verdicts, why):
    async with service(model(habit)) as url:
        url = f"http://127.0.0.1:{free_port()}" if habit == "absent" else url
        endpoint = {"name": "m", "base_url": url, "model": "m", "credential": "key"}
        endpoint |= {"silence_ms": 200} if habit == "silent" else {}
        credential = {"name": "key", "origin": url, "secret": KEY}
        site.install(extra={"credentials": [credential], "endpoints": [endpoint]})
        page = await asyncio.to_thread(
            Admin(site).post, path_of(ModelEndpoint.objects.get(), "test")
        )
    assert " ".join(re.findall(r'class="state \w+">(\w+)', page.text)) == verdicts
    assert why in words(page) and KEY not in page.text
