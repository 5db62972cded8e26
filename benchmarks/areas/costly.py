"""Costly work: 4,000 calls of 50 ms, 100 at once.

Each figure is a whole process on an empty store. Prefect brings many dependencies, so it gets an environment of its
own: set PREFECT_PYTHON to that environment's interpreter. Without it, its row is left out.
"""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import ENVIRONMENT, Figure, python, timed

CALLS = 4000
OURS = """
import asyncio, sys
from dbnd_like import pipeline, task
from dbnd_like.flow_control import branch, gather

@task(concurrency=100)
async def call(number: int) -> str:
    await asyncio.sleep(0.05)
    return f"answer {number}"

@pipeline
def batch(count: int):
    return gather(call(branch(range(count))))

print(len(set(batch.task(int(sys.argv[1])).run().result)))
"""
GATHER = """
import asyncio, sys

{head}
async def call(number: int) -> str:
    await asyncio.sleep(0.05)
    return f"answer {{number}}"

{flow}
async def batch(count: int) -> list[str]:
    seats = asyncio.Semaphore(100)

    async def limited(number):
        async with seats:
            return await call(number)

    return await asyncio.gather(*map(limited, range(count)))

print(len(set(asyncio.run(batch(int(sys.argv[1]))))))
"""
SCRIPTS = {
    "ours": OURS,
    "by_hand": GATHER.format(head="", flow=""),
    "with_prefect": GATHER.format(head="from prefect import flow, task\n\n@task(persist_result=True)", flow="@flow"),
}
# It talks only to the temporary server that it starts on loopback.
PREFECT_SETTINGS = {
    "PREFECT_SERVER_ALLOW_EPHEMERAL_MODE": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "PREFECT_LOGGING_LEVEL": "ERROR",
}


def with_prefect(interpreter: str, folder: Path, count: int) -> None:
    environment = {name: value for name, value in ENVIRONMENT.items() if not name.startswith("PREFECT_")}
    environment |= {**PREFECT_SETTINGS, "PREFECT_HOME": str(folder / "prefect")}
    command = [interpreter, "with_prefect.py", str(count)]
    assert int(subprocess.check_output(command, cwd=folder, env=environment)) == count


def measure(folder: Path) -> Iterator[Figure]:
    for name, source in SCRIPTS.items():
        (folder / f"{name}.py").write_text(source)

    def fresh(script: str, count: int = CALLS) -> None:
        assert int(python(folder, script, count).stdout) == count
        shutil.rmtree(folder / ".dbnd", ignore_errors=True)

    fresh("ours.py", 1)  # compiles the bytecode
    case = f"{CALLS:,} calls, each stored as it ends"
    ours, by_hand = timed(lambda: fresh("ours.py"), lambda: fresh("by_hand.py"))
    yield Figure(case, ours, "asyncio.gather, which keeps nothing", by_hand, limit=1.25)
    if interpreter := os.environ.get("PREFECT_PYTHON"):
        with_prefect(interpreter, folder, 1)  # creates its database
        (prefect,) = timed(lambda: with_prefect(interpreter, folder, CALLS), repeat=1)
        yield Figure(case, ours, "Prefect", prefect, limit=0.5)
