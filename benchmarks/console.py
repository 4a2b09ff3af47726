"""Times the admin's pages on a real server that stores 1,000 tools and 1,000,000 calls."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import django
import httpx2

from benchmarks import harness

TARGET_MS = 300
REPEATS = 7
#: Over how many seconds the calls are spread. One hour gives the fullest rollups.
SPANS = {"week": 7 * 86_400, "hour": 3500}


def timed(request: Callable[[], httpx2.Response]) -> float:
    began = time.perf_counter()
    response = request()
    elapsed = (time.perf_counter() - began) * 1000
    if (
        response.status_code != (302 if response.request.method == "POST" else 200)
        or b"errorlist" in response.content
    ):
        raise RuntimeError(f"{response.url} answered {response.status_code}: {response.text[:500]}")
    return elapsed


def pages(turn: str, tool_id: int, assistant: int, change: int) -> dict[str, str]:
    tool = "toolcatalog/tool"
    return {
        **{f"health, {window}": f"?window={window}" for window in ("1h", "24h", "7d")},
        "tool list": f"{tool}/",
        "tool list, by timeouts": f"{tool}/?o=-7",
        **{
            f"tool, {window}": f"{tool}/{tool_id}/change/?window={window}"
            for window in ("1h", "7d")
        },
        "add a tool": f"{tool}/add/",
        "try it": f"{tool}/{tool_id}/try/",
        "disable": f"{tool}/{tool_id}/act/disable/",
        "dependency graph": f"{tool}/graph/",
        "waterfall": f"toolcatalog/turn/{turn}/waterfall/",
        "assistant": f"chat/assistant/{assistant}/change/",
        "changes": "toolcatalog/change/",
        "one change": f"toolcatalog/change/{change}/change/",
        "revert, preview": f"toolcatalog/change/{change}/revert/",
        "alerts": "toolcatalog/alert/",
        "disablings": "toolcatalog/breakerevent/",
        "import and export": "catalog/",
    }


def measure(client: httpx2.Client, trace_id: str) -> dict[str, float]:
    from toolcatalog.models import Change

    client.get("toolcatalog/tool/3/act/disable/")
    form = {"csrfmiddlewaretoken": client.cookies["csrftoken"], "reason": "A benchmark."}
    after_edits = []
    for verb in ("disable", "enable") * 3:
        timed(partial(client.post, f"toolcatalog/tool/3/act/{verb}/", data=form))
        after_edits.append(timed(partial(client.get, "")))
    last, figures = Change.objects.all()[0].pk, {}
    for name, path in pages(trace_id, 2, 1, last).items():
        request = partial(client.get, path)
        figures[name] = statistics.median(timed(request) for _ in range(REPEATS))
    return figures | {"health, straight after an edit": statistics.median(after_edits)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--over", choices=SPANS, default="week")
    parser.add_argument("--tools", type=int, default=1000)
    parser.add_argument("--calls", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(TOOLCATALOG_DATA_DIR=folder, DJANGO_SETTINGS_MODULE="project.settings")
        django.setup()
        from benchmarks import history

        session = history.install(options.tools)
        trace_id = history.play(options.calls, SPANS[options.over], options.seed)
        port, product = harness.free_port(), str(Path(sys.executable).with_name("toolcatalog"))
        address, cookies = f"http://127.0.0.1:{port}/admin/", {"sessionid": session}
        with (
            harness.listening([product, "serve", "--port", str(port)], port, None),
            httpx2.Client(base_url=address, cookies=cookies, trust_env=False, timeout=60) as client,
        ):
            figures = measure(client, trace_id)
    print(f"{options.tools:,} tools, {options.calls:,} calls in one {options.over}")
    for name, ms in figures.items():
        print(f"{name:32}{ms:6.0f} ms{'  MISSED' * (ms >= TARGET_MS)}")
    sys.exit(max(figures.values()) >= TARGET_MS)


if __name__ == "__main__":
    main()
