"""What today's endpoints send: reasoning, cut answers, and each provider's errors. Only a real answer counts."""

import sqlite3
from contextlib import closing

import pytest
from chat_server import PROMPT, ChatServer, completion

from attacktrain import AttackArgs, Attacker, EvalArgs, ServedArgs, ServedClassifier, UsageError, evaluate
from attacktrain.models.victims.served.endpoint import key_variable
from attacktrain.models.victims.served.reading import LabelReader

WORDS = ["negative", "positive"]


class Scripted(ChatServer):
    """`script(request)` gives a body, or a status and a body."""

    def __init__(self, script):
        super().__init__()
        self.script, self.asked = script, []

    def reply(self, request):
        self.asked.append(request)
        found = self.script(request)
        return (*found, {}) if isinstance(found, tuple) else (200, found, {})


def served(server, words=WORDS, **settings):
    return ServedClassifier(server.address, "m", PROMPT, words, ServedArgs(request_retries=0, **settings))


def said(content, finish="stop", **choice):
    return {"choices": [completion(content)["choices"][0] | {"finish_reason": finish, **choice}]}


def about(request, word):
    return word in request["messages"][0]["content"]


@pytest.mark.parametrize(
    ("answer", "cut", "label"),
    [
        ("<think>Not negative? Or positive?</think>\n\npositive", False, 1),
        ("negative or positive?</think>negative", False, 0),
        ("[THINK]positive?[/THINK]Negative.", False, 0),
        ("<|channel|>analysis<|message|>negative?<|end|><|channel|>final<|message|>positive", False, 1),
        ("<think>It seems positive", False, None),
        ("To tell whether it is negative", True, None),
        ("Negative words abound, but", True, None),
        ("**Positive**. It is hardly negative, as", True, 1),
        ("positive", True, 1),
    ],
)
def test_only_the_verdict_is_read(answer, cut, label):
    assert LabelReader(WORDS).label_of(answer, cut) == label


@pytest.mark.parametrize("marks", [("<think>", "</think>"), ("", "")])
def test_the_score_is_that_of_the_answers_own_token(marks):
    def token(*listed):
        rivals = [{"token": word, "logprob": value} for word, value in listed]
        return rivals[0] | {"top_logprobs": rivals}

    thought = [token((word, -0.1)) for word in (marks[0], "positive", " or", " negative", "? ", marks[1])]
    tokens = [*thought, token(("positive", -0.25), ("negative", -1.5))]
    with Scripted(lambda _: said("positive", logprobs={"content": tokens})) as server:
        assert served(server)(["fine"])[0].tolist() == [-1.5, -0.25]


def test_a_cut_answer_is_asked_for_again_with_room_and_then_paid_for_once():
    def script(request):
        return (
            said("It is negative", "length")
            if about(request, "odd") and request["max_tokens"] < 99
            else said("positive")
        )

    with Scripted(script) as server:
        victim = served(server)
        assert [victim([text])[0].argmax() for text in ("odd", "odd", "fine")] == [1, 1, 1]
    assert [request["max_tokens"] for request in server.asked] == [16, 16, 4096, 16]


def test_of_an_earlier_releases_cache_only_answers_that_open_with_their_verdict_are_used(tmp_path):
    path, texts = tmp_path / "answers", ["whole", "cut"]
    with Scripted(lambda request: said("Negative." if about(request, "whole") else "To be negative")) as server:
        served(server, answer_cache=path)(texts)
        with closing(sqlite3.connect(path)) as old, old:
            old.execute("UPDATE answers SET answer = json_remove(answer, '$.cut')")
        server.script, server.asked = lambda _: said("positive"), []
        assert [row.argmax() for row in served(server, answer_cache=path)(texts)] == [0, 1]
    assert not any(about(request, "whole") for request in server.asked)


def test_a_thinking_model_gets_room_from_the_first_request_on_or_advice_that_works():
    def thinking(needed):
        return lambda request: said("", "length") if request["max_tokens"] < needed else said("negative")

    with Scripted(thinking(99)) as server:
        assert served(server)(["a"])[0].argmax() == 0
    assert [request["max_tokens"] for request in server.asked] == [16, 4096, 4096]
    with Scripted(thinking(9999)) as server:
        with pytest.raises(UsageError, match='"max_tokens": 16000'):
            served(server)(["a"])
        assert served(server, request_options={"max_tokens": 16000})(["a"])[0].argmax() == 0


def test_fields_that_a_reasoning_model_rejects_are_changed():
    def script(request):
        if request.get("logprobs"):
            return 403, {"error": {"message": "No logprobs from this model."}}
        for name, message in (
            ("max_tokens", "Use 'max_completion_tokens'."),
            ("temperature", "No 'temperature' but 1."),
        ):
            if name in request:
                return 400, {"error": {"message": message}}
        return said([{"type": "thinking", "thinking": "negative?"}, {"type": "text", "text": "positive"}])

    with Scripted(script) as server:
        victim = served(server)
        assert victim(["a"])[0].argmax() == 1 and not victim.gives_scores
    assert server.asked[-1].keys() == {"model", "messages", "max_completion_tokens"}


@pytest.mark.parametrize(
    "failure",
    [
        (400, {"error": {"message": "The balance is too low."}}),
        (402, {"error": {"code": 402, "message": "No credit."}}),
        {"error": {"code": 502, "message": "The provider is down."}},
        said("negative", "error"),
        said("negative", "abort"),
    ],
    ids=range(5),
)
def test_a_failure_is_neither_scored_nor_kept(failure):
    failures = [failure]
    with Scripted(lambda request: failures.pop() if failures and about(request, "odd") else said("positive")) as server:
        victim = served(server)
        with pytest.raises((ValueError, ConnectionError)):
            victim(["odd"])
        assert victim(["odd"])[0].argmax() == 1


@pytest.mark.parametrize(
    "refusal",
    [
        (403, {"error": {"code": 403, "message": "Flagged.", "metadata": {"reasons": ["x"], "flagged_input": "y"}}}),
        (400, {"error": {"code": "data_inspection_failed", "message": "No."}}),
        {"choices": [{"finish_reason": "content_filter"}]},
    ],
    ids=range(3),
)
def test_a_row_whose_edits_are_refused_is_not_shown_robust(refusal):
    rows = [("a good film", 1), ("a fine book", 1)]

    def script(request):
        return (
            said("positive")
            if any(about(request, text) for text in ("a good film", "book", "fine", "short"))
            else refusal
        )

    args = EvalArgs(validity=False, silent=True, query_budget=20)
    with Scripted(script) as server:
        (figures,) = evaluate(served(server), rows[:1], args, attacks=["synonyms"]).to_dict()["models"]
        (result,) = Attacker("synonyms", rows[:1], AttackArgs(silent=True), model=served(server)).attack_dataset()
    assert (figures["clean_accuracy"], figures["robust_accuracy"]) == (1, 0)
    assert (result.status, result.stop_reason, result.perturbed_output) == ("failed", "unanswered", None)
    assert result.perturbed != result.original
    with Scripted(script) as server:
        args = AttackArgs(silent=True, positive_class="positive", threshold=0.5)
        (attacker := Attacker("synonyms", rows[:1], args, model=served(server))).attack_dataset()
    assert (attacker.summary()["clean_recall"], attacker.summary()["robust_recall"]) == (1, 0)


@pytest.mark.parametrize(("answered", "status"), [((), "failed"), (("a good",), "succeeded")])
def test_a_search_by_labels_ends_early_only_where_no_edit_gets_an_answer(answered, status):
    def script(request):
        if any(about(request, text) for text in ("a good film", "short", *answered)):
            return said("positive")
        return said("Hard to say." if about(request, "good") or about(request, "film") else "negative")

    with Scripted(script) as server:
        args = AttackArgs(silent=True, query_budget=100)
        (result,) = Attacker("deepwordbug", [("a good film", 1)], args, model=served(server)).attack_dataset()
    assert (result.status, result.stop_reason == "unanswered") == (status, status == "failed")


def test_a_first_answer_that_is_not_json_is_a_message():
    with Scripted(lambda _: b"<html>Sign in</html>") as server, pytest.raises(UsageError, match="not answer with JSON"):
        served(server)(["a"])


def test_an_openai_account_is_named_only_to_its_own_address(monkeypatch):
    for name, value in {"API_KEY": "the-key", "ORG_ID": "the-org", "PROJECT_ID": "the-project"}.items():
        monkeypatch.setenv(f"OPENAI_{name}", value)
    monkeypatch.setenv("OTHER_KEY", "another")

    def sent(is_named, **settings):
        with ChatServer() as server:
            monkeypatch.setenv("OPENAI_BASE_URL", server.address if is_named else "")
            served(server, **settings)(["a"])
        return {value for value in server.header_values if "the-" in value}

    assert sent(False) == {"Bearer the-key"}
    assert sent(True) == {"Bearer the-key", "the-org", "the-project"}
    assert sent(False, api_key_variable="OTHER_KEY") == sent(True, api_key_variable="OTHER_KEY") == set()


def test_the_default_key_is_for_openai_and_this_machine(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    assert (
        key_variable("https://api.openai.com/v1", None) == key_variable("http://localhost:1", None) == "OPENAI_API_KEY"
    )
    assert key_variable("https://api.openai.com.example/v1", None) is None
    assert key_variable("https://models.example/v1", "OPENAI_API_KEY") == "OPENAI_API_KEY"


def test_label_words_may_name_their_classes():
    with Scripted(lambda _: said("no")) as server:
        victim = served(server, "bad=no,awful=very")
        (result,) = Attacker("synonyms", [("a", "bad")], AttackArgs(silent=True), model=victim).attack_dataset()
    assert (victim.label_names, result.label, result.original_output) == (["bad", "awful"], 0, 0)
