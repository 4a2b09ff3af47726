import asyncio
import random
from collections import Counter

import pytest

from tests.toolcatalog.runtime.simulation import compile_tools, read
from toolcatalog.limits import Limits
from toolcatalog.runtime.slots import QueueFull, Slots

THREADED = {"kind": "python", "config": {"function": "count_users"}}
LIMITS = Limits(running_calls=6, running_threads=2, queued_calls=8)


@pytest.mark.parametrize("seed", range(20))
async def test_no_limit_is_exceeded_and_no_slot_is_lost(seed):
    rng, slots = random.Random(seed), Slots(LIMITS)
    kinds = [{}, {}, {}, THREADED, THREADED, THREADED]
    rows = [read(f"t{n}", max_concurrency=3, **kind) for n, kind in enumerate(kinds)]
    tools = list(compile_tools(rows).tools.values())
    running, peak = Counter(), Counter()

    async def call(tool):
        nonlocal peak
        if not slots.take(tool):
            await slots.wait(tool)
        running[tool] += 1
        try:
            threads = sum(n for t, n in running.items() if t.kind.threaded)
            peak |= Counter(all=running.total(), threads=threads, one=running[tool])
            for _ in range(rng.randint(0, 30)):
                await asyncio.sleep(0)
        finally:
            running[tool] -= 1
            slots.free(tool)

    tasks = []
    for _ in range(300):
        tasks.append(asyncio.create_task(call(rng.choice(tools))))
        if rng.random() < 0.2:
            rng.choice(tasks[-10:]).cancel()
        await asyncio.sleep(0)
    outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    assert any(isinstance(outcome, QueueFull) for outcome in outcomes)
    assert peak == {"all": 6, "threads": 2, "one": 3}
    assert [slots.take(tool) for tool in tools[:2] * 3 + tools[2:3]] == [True] * 6 + [False]


async def test_one_tool_holds_a_quarter_of_the_queue_and_all_together_no_more_than_all():
    slots = Slots(LIMITS)
    tools = list(compile_tools([read(f"t{n}") for n in range(5)]).tools.values())
    while slots.take(tools[0]):
        pass
    waits = [asyncio.create_task(slots.wait(tool)) for tool in tools for _ in range(3)]
    await asyncio.sleep(0)
    assert [wait.done() for wait in waits] == [False, False, True] * 4 + [True] * 3
    for wait in waits:
        wait.cancel()
    await asyncio.gather(*waits, return_exceptions=True)
