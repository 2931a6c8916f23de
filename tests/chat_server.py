"""A chat endpoint on the loopback interface, with the faults that real ones have."""

import json
import math
import random
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROMPT = "Is this review positive or negative?\n{text}"


def leaning(text):
    """The log-odds of "positive": each word adds its own fixed amount."""
    return 0.001 + sum(zlib.crc32(word.encode()) % 200 / 100 - 1 for word in text.lower().split())


class ChatServer(ThreadingHTTPServer):
    """`fault(text)` may give (status, body, headers) in place of the answer."""

    request_queue_size = 256
    refuses = None

    def __init__(self, delay=0.0, most_logprobs=20, fault=lambda text: None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.delay, self.most_logprobs, self.fault = delay, most_logprobs, fault
        self.address = f"http://127.0.0.1:{self.server_port}/v1"
        self.lock, self.requests, self.answered, self.keys = threading.Lock(), 0, [], set()
        self.in_flight = self.most_in_flight = self.prompt_tokens = 0
        self.header_values = set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up on purpose."""

    def reply(self, request):
        prompt = request["messages"][0]["content"]
        text = prompt.partition("\n")[2]
        if self.most_logprobs and request.get("top_logprobs", 0) > self.most_logprobs:
            return 400, {"error": {"message": "top_logprobs is too large"}}, {}
        if self.refuses in request:
            return 400, {"error": {"message": f"{self.refuses} is not supported"}}, {}
        if fault := self.fault(text):
            return fault
        time.sleep(self.delay)
        odds = leaning(text)
        listed = [("Positive", -math.log1p(math.exp(-odds))), ("Negative", -math.log1p(math.exp(odds)))]
        rivals = [{"token": token, "logprob": value} for token, value in sorted(listed, key=lambda own: -own[1])]
        tokens = [rivals[0] | {"top_logprobs": rivals}, {"token": ".", "logprob": 0.0, "top_logprobs": []}]
        body = completion(rivals[0]["token"] + ".")
        if request.get("logprobs") and self.most_logprobs:
            body["choices"][0]["logprobs"] = {"content": tokens}
        with self.lock:
            self.answered.append(text)
            self.prompt_tokens += len(prompt.split())
        return 200, body | {"usage": {"prompt_tokens": len(prompt.split()), "completion_tokens": 2}}, {}


def completion(content, **message):
    return {"choices": [{"message": {"role": "assistant", "content": content, **message}, "finish_reason": "stop"}]}


def unreliable(share, outage_after, outage_seconds, headers=None):
    """A fault: `share` of the calls get 429 or 500, and after so many calls all get 503 for a while."""
    rng, calls, back_at = random.Random(0), iter(range(10**9)), [0.0]

    def fault(text):
        if next(calls) == outage_after:
            back_at[0] = time.monotonic() + outage_seconds
        if time.monotonic() < back_at[0]:
            return 503, {"error": {"message": "down"}}, {}
        return (rng.choice([429, 500]), {"error": {"message": "busy"}}, headers or {}) if rng.random() < share else None

    return fault


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        server, request = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests += 1
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
            server.keys.add(self.headers["Authorization"])
            server.header_values.update(self.headers.values())
        status, body, headers = server.reply(request)
        with server.lock:
            server.in_flight -= 1
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
