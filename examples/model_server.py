"""A stand-in for a paid model's API, for prompt_batch.py. It throttles, fails now and then, and keeps a bill.

python examples/model_server.py
"""

import json
import threading
import time
from collections import Counter
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.bill: Counter[str] = Counter()  # how often each prompt was answered
        self.refusals: Counter[HTTPStatus] = Counter()
        self._seen: set[str] = set()
        self._seats = threading.Semaphore(8)
        self._guard = threading.Lock()

    def answer(self, prompt: str) -> tuple[HTTPStatus, str]:
        if not self._seats.acquire(blocking=False):
            return self._refuse(HTTPStatus.TOO_MANY_REQUESTS, "at most 8 requests at once")
        time.sleep(0.1)
        self._seats.release()
        if prompt.endswith("13"):
            return self._refuse(HTTPStatus.BAD_REQUEST, "this prompt is not allowed")
        if prompt.endswith("7") and prompt not in self._seen:
            self._seen.add(prompt)
            return self._refuse(HTTPStatus.SERVICE_UNAVAILABLE, "try again")
        with self._guard:
            self.bill[prompt] += 1
        return HTTPStatus.OK, "good" if len(prompt) % 2 else "bad"

    def _refuse(self, status: HTTPStatus, why: str) -> tuple[HTTPStatus, str]:
        with self._guard:
            self.refusals[status] += 1
        return status, why


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # connections stay open, as with a real API
    disable_nagle_algorithm = True
    server: ModelServer

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, text = self.server.answer(request["prompt"])
        body = json.dumps({"text": text}).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: object) -> None:
        """The bill says enough."""


if __name__ == "__main__":
    with ModelServer(8411) as server, suppress(KeyboardInterrupt):
        print("Listening on http://127.0.0.1:8411. Ctrl-C shows the bill.")
        server.serve_forever()
    print(f"\n{server.bill.total()} answers to {len(server.bill)} prompts")
