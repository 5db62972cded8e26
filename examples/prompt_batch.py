"""Send 500 prompts to a model's API that throttles and fails, and pay for each answer once.

python examples/model_server.py               # in another terminal
dbnd run label_reviews                        # kill it, and run it again: it goes on from there
dbnd run label_reviews --set count=600        # asks only for the new prompts, and those that failed
dbnd run label_reviews --keep-task ask        # after an edit of ask() that changes no answer
"""

import os
from collections import Counter

import httpx

from dbnd_like import pipeline, task
from dbnd_like.flow_control import FailedItem, branch, failures, gather

client = httpx.AsyncClient(base_url=os.environ.get("MODEL_URL", "http://127.0.0.1:8411"), timeout=30)


def may_pass(error: Exception) -> bool:
    """Whether to try again. A prompt that was refused would be refused again."""
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.status_code == 429 or error.response.is_server_error
    return isinstance(error, httpx.TransportError)


@task
def write_prompts(count: int) -> list[str]:
    return [f"Good or bad? Review {number}" for number in range(count)]


@task(cache=True, concurrency=12, rate="200/s", retries=8, retry_on=may_pass, retry_delay=0.1, retry_backoff=2)
async def ask(prompt: str) -> str:
    response = await client.post("/complete", json={"prompt": prompt})
    response.raise_for_status()
    return response.json()["text"]


@task
def summarise(labels: list[str], refused: list[FailedItem]) -> dict:
    return {"labels": dict(Counter(labels)), "refused": [item.arguments["prompt"] for item in refused]}


@pipeline
def label_reviews(count: int = 500):
    labels = ask(branch(write_prompts(count)))
    return summarise(gather(labels, skip_failed=True), failures(labels))
