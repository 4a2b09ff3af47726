"""Measures an idle worker's memory, and what 1,000 idle sockets add to it.

python -m benchmarks.memory --product PATH/TO/toolcatalog
"""

import argparse
import asyncio
import resource
from contextlib import AsyncExitStack

import uvloop

from benchmarks import harness, race

SOCKETS = 1000
IDLE_MB = 150
SOCKETS_MB = 100


async def measure(product: str) -> tuple[float, float]:
    with harness.stage() as stage, race.contestant("product", product, stage) as server:
        await race.converse(server, [{"rounds": [race.calls(race.ACCOUNT), {"words": 5}]}])
        await asyncio.sleep(2)
        idle = server.process.memory_info().rss
        async with AsyncExitStack() as sockets:
            for _ in range(SOCKETS):
                await sockets.enter_async_context(server.chat("shop"))
            await asyncio.sleep(2)
            return idle / 1e6, (server.process.memory_info().rss - idle) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--product", required=True, help="the installed toolcatalog command")
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    idle, added = uvloop.run(measure(parser.parse_args().product))
    print("\n| Resident memory | Target | Measured |\n|---|---|---|")
    print(f"| idle worker | under {IDLE_MB} MB | {idle:.0f} MB |")
    print(f"| added by {SOCKETS:,} idle sockets | under {SOCKETS_MB} MB | {added:.0f} MB |")
    if idle >= IDLE_MB or added >= SOCKETS_MB:
        raise SystemExit("A target was missed.")


if __name__ == "__main__":
    main()
