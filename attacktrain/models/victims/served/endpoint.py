"""Requests to one chat endpoint: side by side, counted, capped and cached."""

from __future__ import annotations

import asyncio
import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from attacktrain.errors import RunError, UsageError
from attacktrain.models.victims.served.cache import AnswerCache
from attacktrain.served_args import ServedArgs

Answer = dict[str, Any]
"""`text`, `refused`, `cut` and `tokens`: [token, log-probability, its top rivals] for each. Or only `rejected`."""
_POLICY_CODES = ("content_filter", "content_policy_violation", "invalid_prompt", "data_inspection_failed")
_REFUSAL: Answer = {"text": "", "refused": True, "cut": False, "tokens": None}
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")
_DEFAULT_KEY = "OPENAI_API_KEY"
_PLAIN_HEADERS = ("host", "accept", "content-", "connection", "user-agent", "x-stainless-")
_SPENT = ("requests", "prompt_tokens", "completion_tokens", "cached_answers")


class _CapReached(BaseException):
    """Not an `Exception`, which the library would take for a broken connection and try again."""


def _is_openai(address: str) -> bool:
    """Whether the OPENAI_ variables are for this address: it is OpenAI's, or the one that they name themselves."""
    parts, named = urlsplit(address), urlsplit(os.environ.get("OPENAI_BASE_URL", ""))
    is_theirs = parts.scheme == "https" and f".{parts.hostname}".endswith(".api.openai.com")
    return is_theirs or (parts.scheme, parts.netloc) == (named.scheme, named.netloc)


def key_variable(address: str, named: str | None) -> str | None:
    """OpenAI's key leaves this machine for another host only if the user names it."""
    is_local = urlsplit(address).hostname in ("localhost", "127.0.0.1", "::1")
    return named or (_DEFAULT_KEY if is_local or _is_openai(address) else None)


class Endpoint:
    """`answer` runs on the event loop of `models.calls`, and nothing else touches the cache meanwhile.

    Only refusals, and answers that pass `is_whole`, are cached.
    """

    def __init__(self, address: str, args: ServedArgs, is_whole: Callable[[Answer], bool]) -> None:
        parts = urlsplit(address)
        if "@" in parts.netloc or parts.query or parts.fragment:  # Not shown: results name the address.
            raise UsageError("Give the address without a login or a query, and name the key's --api-key-variable.")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise UsageError(f"{address!r} is not an address such as http://localhost:8000/v1.")
        try:
            import openai
        except ModuleNotFoundError:
            raise UsageError("A served model needs the openai library: pip install 'openai>=1.55.3'.") from None
        self.address, self.args = address.rstrip("/").removesuffix("/chat/completions"), args
        self.spent = Counter(dict.fromkeys(_SPENT, 0))
        self.cache = AnswerCache(Path(args.answer_cache).expanduser() if args.answer_cache else None)
        self.is_whole, self.key_variable = is_whole, key_variable(address, args.api_key_variable)
        self._key = os.environ.get(self.key_variable or "", "").strip()
        self._sends_account = self.key_variable == _DEFAULT_KEY and _is_openai(address)
        if not (self._key.isascii() and self._key.isprintable()):
            raise UsageError(f"${self.key_variable} holds a character that no key has. Set it again.")
        self._slots = asyncio.Semaphore(args.max_concurrent_requests)
        self._in_flight: dict[str, asyncio.Task[Answer]] = {}
        self._waiting: Counter[str] = Counter()
        # A redirect, or a proxy on plain http, would show the key to another host.
        http = openai.DefaultAsyncHttpxClient(
            follow_redirects=False,
            trust_env=parts.scheme == "https",
            event_hooks={"request": [self._count, self._strip]},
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

    async def _strip(self, request: Any) -> None:
        """The library adds an organization, a project and other headers from the environment, whatever the host."""
        if not self._sends_account:
            for name in [name for name in request.headers if not name.lower().startswith(_PLAIN_HEADERS)]:
                del request.headers[name]
            request.headers["Authorization"] = f"Bearer {self._key or 'none'}"

    async def answer(self, body: dict[str, Any], longer: dict[str, Any], retries: int | None = None) -> Answer:
        """Searches that ask the same thing at once share one request, which ends when the last of them does.

        `longer` is sent where the answer to `body` is cut before its verdict.
        """
        digest = hashlib.sha256(json.dumps([self.address, body], sort_keys=True).encode()).hexdigest()
        if digest not in self._in_flight:
            if (known := self.cache.get(digest)) is not None and self._can_use(known):
                self.spent["cached_answers"] += 1
                return known
            self._in_flight[digest] = asyncio.create_task(self._whole_answer(body, longer, digest, retries))
        self._waiting[digest] += 1
        try:
            return await asyncio.shield(self._in_flight[digest])
        finally:
            self._waiting[digest] -= 1
            if not self._waiting[digest]:
                del self._waiting[digest]
                self._in_flight.pop(digest).cancel()

    def _can_use(self, cached: Answer) -> bool:
        """Earlier releases kept rejections, and did not note whether an answer was cut. Any of theirs may be."""
        if "rejected" in cached:
            return False
        return cached["refused"] or self.is_whole({"cut": True} | cached)

    async def _whole_answer(
        self, body: dict[str, Any], longer: dict[str, Any], digest: str, retries: int | None
    ) -> Answer:
        answer = await self._request(body, retries)
        if "rejected" not in answer and not self.is_whole(answer) and longer != body:
            answer = await self._request(longer, retries) | {"needed_more": True}
        # A rejection may be about the account or the hour, and not about the text.
        if "rejected" not in answer and self.is_whole(answer):
            self.cache.put(digest, answer)
        return answer

    async def _request(self, body: dict[str, Any], retries: int | None) -> Answer:
        import openai

        options: Any = {} if retries is None else {"max_retries": retries}
        try:
            async with self._slots:
                # As plain JSON: building the library's typed objects for log-probabilities would be most of our time.
                reply = await self._client.post("/chat/completions", body=body, cast_to=object, options=options)
        except _CapReached:
            raise RunError(
                f"The cap of {self.args.max_requests:,} requests is reached, for {self.spent['prompt_tokens']:,} "
                f"prompt and {self.spent['completion_tokens']:,} completion tokens. Raise --max-requests"
                + (", and add --resume: the answers so far are kept." if self.cache.path else ".")
            ) from None
        except (openai.BadRequestError, openai.PermissionDeniedError, openai.UnprocessableEntityError) as error:
            return _REFUSAL if _is_refusal(error.body) else {"rejected": self._without_key(str(error))}
        except openai.OpenAIError as error:  # The cause is dropped, since a server may quote the key.
            raise ConnectionError(self._without_key(f"{self.address}: {error}")) from None
        except ValueError:
            raise ConnectionError(f"{self.address} did not answer with JSON.") from None
        return self._read(reply)

    def _read(self, reply: Any) -> Answer:
        try:
            # A router has sent its status before the model behind it fails.
            choice = {} if reply.get("error") else reply["choices"][0]
            finish = str(choice.get("finish_reason")).lower()
            for name in ("prompt_tokens", "completion_tokens"):
                self.spent[name] += (reply.get("usage") or {}).get(name) or 0
            error = reply.get("error") or choice.get("error")
            if _is_refusal(error) or finish.startswith(("content_filter", "refusal")):
                return _REFUSAL
            if error or finish in _BROKEN_OFF:
                raise ConnectionError(self._without_key(f"{self.address} broke off its answer: {error or finish}."))
            message, tokens = choice["message"], (choice.get("logprobs") or {}).get("content")
            content = message.get("content") or ""
            if isinstance(content, list):  # Parts, of which some are reasoning.
                content = "".join(part["text"] for part in content if part["type"] == "text")
            text = self._without_key(content)
            return {
                "text": text,
                "refused": bool(message.get("refusal")),
                "cut": finish in ("length", "model_length", "max_tokens"),
                "tokens": [
                    [
                        entry["token"],
                        entry["logprob"],
                        [[r["token"], r["logprob"]] for r in entry.get("top_logprobs") or ()],
                    ]
                    for entry in tokens
                ]
                if tokens and text == content  # They would spell out a quoted key.
                else None,
            }
        except (LookupError, TypeError, AttributeError):
            raise ConnectionError(f"{self.address} did not answer with a chat completion.") from None

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


def _is_refusal(error: object) -> bool:
    """Whether an error's body says that moderation stopped the text. OpenRouter quotes it as `flagged_input`."""
    return isinstance(error, dict) and (
        error.get("code") in _POLICY_CODES or "flagged_input" in (error.get("metadata") or ())
    )
