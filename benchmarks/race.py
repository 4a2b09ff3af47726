"""Runs the same workloads on the product and its peers, one after another, and prints a table.

    python -m benchmarks.race --product PATH/TO/toolcatalog [--peers a,b] [--only x,y] [--seed N]

A contestant has the first CPU to itself; the stage and this client share the last.
Every figure is in milliseconds, and lower is better.
"""

import argparse
import asyncio
import os
import random
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean, median, quantiles

import uvloop
from msgspec.json import encode

from benchmarks import harness, targets
from benchmarks.harness import Json, Server, Stage, Turn, staggered

Figures = dict[str, float]
PEERS = "serial,pydantic-ai,langgraph,openai-agents"
PACE = {"first_token_ms": 300, "token_ms": 20}  # a hosted model at 50 tokens a second
ACCOUNT = ["get_order_stats", "get_wallet", "get_coupons", "get_points"]
CHAIN = ["get_profile", "get_latest_order", "track_shipment"]
TEXT = {"type": "string"}


def catalog(stage: Stage) -> Json:
    def link(name: str, needs: str, parameter: str) -> Json:
        bindings = {parameter: f"results.{needs}.{parameter}"}
        return stage.tool(name, properties={parameter: TEXT}, depends_on=[needs], bindings=bindings)

    filters = {f"filter_{n}": {**TEXT, "description": "Narrows the search."} for n in range(8)}
    many = [stage.tool(f"search_{n}", properties=filters) for n in range(124)]
    tools = [
        *(stage.tool(name) for name in ACCOUNT),
        stage.tool("get_profile", properties={"user": TEXT}, bindings={"user": "user.username"}),
        link("get_latest_order", "get_profile", "customer_id"),
        link("track_shipment", "get_latest_order", "order_id"),
        stage.tool("query_erp", timeout_ms=1500),
        *many,
    ]
    assistants = {
        "shop": [*ACCOUNT, *CHAIN, "query_erp"],
        "wide": [*ACCOUNT, *(tool["name"] for tool in many)],
    }
    return {
        "version": 1,
        "tools": tools,
        "assistants": [{"slug": k, "name": k, "tools": v} for k, v in assistants.items()],
    }


def calls(names: list[str], **arguments: object) -> Json:
    return {"calls": [{"name": name, "arguments": arguments} for name in names]}


async def converse(server: Server, scripts: list[Json], assistant: str = "shop") -> list[Turn]:
    async with server.chat(assistant) as chat:
        turns = [await chat.ask(script) for script in scripts]
    for script, turn in zip(scripts, turns, strict=True):
        words = script["rounds"][-1]["words"]
        if turn.status != "completed" or len(turn.text.split()) != words:
            raise RuntimeError(f"wrong turn: {turn.status} {turn.text[:80]!r} {turn.events[-1:]}")
    return turns


async def expect_calls(stage: Stage, count: int) -> list[Json]:
    log = await stage.log()
    if (ran := sum(entry["event"] == "tool_end" for entry in log)) != count:
        raise RuntimeError(f"{ran} tool calls ran, not {count}")
    return log


async def fanout(server: Server, stage: Stage, rng: random.Random) -> Figures:
    """Four independent lookups in one message, their latencies log-normal around 600 ms."""
    scripts: list[Json] = []
    for n in range(60):
        delays = [min(int(rng.lognormvariate(6.4, 0.6)), 3000) for _ in ACCOUNT]
        planned = [
            {"name": name, "arguments": {"tag": str(n), "delay_ms": delay}}
            for name, delay in zip(ACCOUNT, delays, strict=True)
        ]
        scripts.append({**PACE, "tag": str(n), "rounds": [{"calls": planned}, {"words": 5}]})
    turns = await staggered([converse(server, [script]) for script in scripts], 8)
    log = await expect_calls(stage, 4 * len(scripts))

    def times(event: str, tag: str) -> list[float]:
        return [e["at"] for e in log if e["event"] == event and e["tag"] == tag]

    def floor(script: Json) -> float:
        """The wait that is left if each call starts the moment the model has written it."""
        planned = script["rounds"][0]["calls"]
        delays: list[float] = [call["arguments"]["delay_ms"] for call in reversed(planned)]
        return max(delay - 400 * n - 20 for n, delay in enumerate(delays))

    waits = [times("model_request", s["tag"])[1] - times("model_end", s["tag"])[0] for s in scripts]
    return {
        "fanout: model idle for tools": mean(waits) * 1000,
        "fanout: idle beyond the floor": mean(waits) * 1000 - mean(map(floor, scripts)),
        "fanout: first word": mean(t.first_word - t.sent for (t,) in turns) * 1000,
    }


async def chain(server: Server, stage: Stage, _: random.Random) -> Figures:
    """Profile, then latest order, then its shipment: 200 ms each, each needing the last."""
    bodies = [{"customer_id": "c7"}, {"order_id": "o9"}, {}]
    await stage.behave(
        {n: {"delay_ms": 200, "body": b} for n, b in zip(CHAIN, bodies, strict=True)}
    )
    rounds = [
        {**calls(CHAIN[:1], user="ada"), "to_learn": ["track_shipment", "order_id"]},
        {**calls(CHAIN[1:2], customer_id="c7"), "to_learn": ["track_shipment", "order_id"]},
        calls(CHAIN[2:], order_id="o9"),
        {"words": 5},
    ]
    turns = [(await converse(server, [{**PACE, "rounds": rounds}]))[0] for _ in range(3)]
    log = await expect_calls(stage, 3 * len(turns))
    if any(e["arguments"]["order_id"] != "o9" for e in log if e.get("tool") == "track_shipment"):
        raise RuntimeError("track_shipment did not get the order's id")
    return {"chain: first word": median(t.first_word - t.sent for t in turns) * 1000}


async def outage(server: Server, stage: Stage, _: random.Random) -> Figures:
    """A tool with a 1.5 s timeout hangs while 100 turns arrive over 15 s."""
    await stage.behave({"query_erp": {"delay_ms": 60_000}})
    scripts = [
        {**PACE, "rounds": [calls(["query_erp"], tag=str(n)), {"words": 5}]} for n in range(100)
    ]
    turns = await staggered([converse(server, [script]) for script in scripts], 15)
    return {"outage: first word": median(t.first_word - t.sent for (t,) in turns) * 1000}


async def stream(server: Server, _stage: Stage, _: random.Random, chats: int = 40) -> Figures:
    """Plain answers of 300 words, streamed to many users at once."""
    before = server.cpu_seconds()
    script = {**PACE, "rounds": [{"words": 300}]}
    turns = await staggered([converse(server, [script]) for _ in range(chats)], 2)
    delays = [delay for (turn,) in turns for delay in turn.word_delays]
    return {
        f"stream x{chats}: CPU per 1000 words": (server.cpu_seconds() - before) / len(delays) * 1e6,
        f"stream x{chats}: word delay p99": quantiles(delays, n=100)[-1] * 1000,
    }


async def crowd(server: Server, stage: Stage, rng: random.Random) -> Figures:
    """The same with 150 users: 7,500 words a second."""
    return await stream(server, stage, rng, chats=150)


async def turns(server: Server, stage: Stage, _: random.Random) -> Figures:
    """Whole turns of four calls and 50 words, from an instant model and instant tools."""

    def script(tag: str) -> Json:
        return {"rounds": [calls(ACCOUNT, tag=tag), {"words": 50}]}

    before = server.cpu_seconds()
    jobs = [converse(server, [script(f"{c}.{n}") for n in range(4)]) for c in range(20)]
    await asyncio.gather(*jobs)
    spent = server.cpu_seconds() - before
    await expect_calls(stage, 4 * 80)
    return {"turns: CPU per turn": spent / 80 * 1000}


async def wide(server: Server, stage: Stage, _: random.Random) -> Figures:
    """The same turn for one user with 128 tools on offer, as a conversation reaches 120 rows."""
    scripts = [{"rounds": [calls(ACCOUNT, tag=str(n)), {"words": 50}]} for n in range(17)]
    late = (await converse(server, scripts, "wide"))[-8:]
    await expect_calls(stage, 4 * len(scripts))
    return {"wide: whole turn": median(t.ended - t.sent for t in late) * 1000}


WORKLOADS = {w.__name__: w for w in (fanout, chain, stream, turns, wide, outage, crowd)}


@contextmanager
def contestant(name: str, product: str, stage: Stage) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        if name == "product":
            installed = harness.Product(product, Path(folder), stage, catalog(stage))
            running = installed.serving(harness.CPUS[0])
        else:
            running = harness.peer(name, Path(folder), stage, catalog(stage))
        with running as server:
            yield server


async def race(names: list[str], product: str, only: list[str], seed: int) -> dict[str, Figures]:
    results: dict[str, Figures] = {name: {} for name in names}
    with harness.stage(harness.CPUS[-1]) as stage:
        for name in names:
            with contestant(name, product, stage) as server:
                await converse(server, [{"rounds": [calls(ACCOUNT), {"words": 5}]}])
                for workload in only:
                    await stage.behave({})
                    await stage.log()
                    results[name] |= await WORKLOADS[workload](server, stage, random.Random(seed))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--product", default="", help="the installed toolcatalog command")
    parser.add_argument("--peers", default=PEERS)
    parser.add_argument("--only", default=",".join(WORKLOADS))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    os.sched_setaffinity(0, {harness.CPUS[-1]})
    names = ["product"] * bool(options.product) + [n for n in options.peers.split(",") if n]
    results = uvloop.run(race(names, options.product, options.only.split(","), options.seed))
    if options.json:
        print(encode(results).decode())
        return
    print("| ms |", " | ".join(names), "|")
    print("|---" * (len(names) + 1) + "|")
    for figure in results[names[0]]:
        print(f"| {figure} |", " | ".join(f"{results[n][figure]:.1f}" for n in names), "|")
    if options.product and not targets.report(results):
        raise SystemExit("A target was missed.")


if __name__ == "__main__":
    main()
