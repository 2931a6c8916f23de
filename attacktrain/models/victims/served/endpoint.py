"""Requests to one chat endpoint: side by side, counted, capped and cached."""

from __future__ import annotations

import asyncio
import hashlib
import json
import os
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from attacktrain.errors import RunError, UsageError
from attacktrain.models.victims.served.cache import AnswerCache
from attacktrain.served_args import ServedArgs

Answer = dict[str, Any]
"""`text`, `refused` and `tokens`: [token, log-probability, its likeliest rivals] for each. Or else only `rejected`."""
_POLICY_CODES = ("content_filter", "content_policy_violation")
_SPENT = ("requests", "prompt_tokens", "completion_tokens", "cached_answers")


class _CapReached(BaseException):
    """Not an `Exception`, which the library would take for a broken connection and try again."""


class Endpoint:
    """`answer` runs on the event loop of `models.calls`, and nothing else touches the cache meanwhile."""

    def __init__(self, address: str, args: ServedArgs) -> None:
        parts = urlsplit(address)
        if "@" in parts.netloc or parts.query or parts.fragment:  # Not shown: results name the address.
            raise UsageError(f"Give the address without a login or a query, and the key in ${args.api_key_variable}.")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise UsageError(f"{address!r} is not an address such as http://localhost:8000/v1.")
        try:
            import openai
        except ModuleNotFoundError:
            raise UsageError("A served model needs the openai library: pip install 'openai>=1.55.3'.") from None
        self.address, self.args = address.rstrip("/").removesuffix("/chat/completions"), args
        self.spent = Counter(dict.fromkeys(_SPENT, 0))
        self.cache = AnswerCache(Path(args.answer_cache).expanduser() if args.answer_cache else None)
        self._key = os.environ.get(args.api_key_variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise UsageError(f"${args.api_key_variable} holds a character that no key has. Set it again.")
        self._slots = asyncio.Semaphore(args.max_concurrent_requests)
        self._in_flight: dict[str, asyncio.Task[Answer]] = {}
        self._waiting: Counter[str] = Counter()
        # A redirect, or a proxy on plain http, would show the key to another host.
        http = openai.DefaultAsyncHttpxClient(
            follow_redirects=False, trust_env=parts.scheme == "https", event_hooks={"request": [self._count]}
        )
        self._client = openai.AsyncOpenAI(
            base_url=self.address,
            api_key=self._key or "none",
            timeout=args.request_timeout,
            max_retries=args.request_retries,
            http_client=http,
        )

    async def _count(self, _: object) -> None:
        if self.spent["requests"] >= self.args.max_requests:
            raise _CapReached
        self.spent["requests"] += 1

    async def answer(self, body: dict[str, Any], retries: int | None = None) -> Answer:
        """Searches that ask the same thing at once share one request, which ends when the last of them does."""
        digest = hashlib.sha256(json.dumps([self.address, body], sort_keys=True).encode()).hexdigest()
        if digest not in self._in_flight:
            if (known := self.cache.get(digest)) is not None:
                self.spent["cached_answers"] += 1
                return known
            self._in_flight[digest] = asyncio.create_task(self._request(body, digest, retries))
        self._waiting[digest] += 1
        try:
            return await asyncio.shield(self._in_flight[digest])
        finally:
            self._waiting[digest] -= 1
            if not self._waiting[digest]:
                del self._waiting[digest]
                self._in_flight.pop(digest).cancel()

    async def _request(self, body: dict[str, Any], digest: str, retries: int | None) -> Answer:
        import openai

        options: Any = {} if retries is None else {"max_retries": retries}
        try:
            async with self._slots:
                # As plain JSON: building the library's typed objects for log-probabilities would be most of our time.
                reply = await self._client.post("/chat/completions", body=body, cast_to=object, options=options)
            answer = self._read(reply)
        except _CapReached:
            raise RunError(
                f"The cap of {self.args.max_requests:,} requests is reached, for {self.spent['prompt_tokens']:,} "
                f"prompt and {self.spent['completion_tokens']:,} completion tokens. Raise --max-requests"
                + (", and add --resume: the answers so far are kept." if self.cache.path else ".")
            ) from None
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            refusal = {"text": "", "refused": True, "tokens": None}
            answer = refusal if error.code in _POLICY_CODES else {"rejected": self._without_key(str(error))}
        except openai.OpenAIError as error:  # The cause is dropped, since a server may quote the key.
            raise ConnectionError(self._without_key(f"{self.address}: {error}")) from None
        self.cache.put(digest, answer)
        return answer

    def _read(self, reply: Any) -> Answer:
        try:
            choice = reply["choices"][0]
            message, tokens = choice["message"], (choice.get("logprobs") or {}).get("content")
            for name in ("prompt_tokens", "completion_tokens"):
                self.spent[name] += (reply.get("usage") or {}).get(name) or 0
            text = self._without_key(message.get("content") or "")
            return {
                "text": text,
                "refused": bool(message.get("refusal")) or choice.get("finish_reason") == "content_filter",
                "tokens": [
                    [
                        entry["token"],
                        entry["logprob"],
                        [[r["token"], r["logprob"]] for r in entry.get("top_logprobs") or ()],
                    ]
                    for entry in tokens
                ]
                if tokens and text == message["content"]  # They would spell out a quoted key.
                else None,
            }
        except (LookupError, TypeError, AttributeError):
            raise ConnectionError(f"{self.address} did not answer with a chat completion") from None

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text
