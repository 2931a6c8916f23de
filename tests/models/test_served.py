import json
import logging
import math
import sqlite3
import threading

import numpy as np
import pytest
from chat_server import PROMPT, ChatServer, completion, leaning, unreliable
from stubs import demo_rows

from attacktrain import AttackArgs, Attacker, EvalArgs, ServedArgs, ServedClassifier, UsageError, evaluate, read_results
from attacktrain.cli import main
from attacktrain.models.victims.served.reading import LabelReader

KEY = "sk-made-up-for-this-test"
WORDS = ["negative", "positive"]
ROWS = [(text, int(leaning(text) > 0)) for text, _ in demo_rows(count=8)]
AT_ONCE = {"retry-after-ms": "1"}


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


def served(server, **settings):
    return ServedClassifier(server.address, "reviews", PROMPT, WORDS, ServedArgs(**settings))


def attack(model, recipe="synonyms", rows=ROWS, **settings):
    attacker = Attacker(recipe, rows, AttackArgs(silent=True, query_budget=40, **settings), model=model)
    return attacker.attack_dataset(), attacker.summary()


def outcomes(results):
    return [(result.status, result.perturbed, result.queries) for result in results]


def local(texts):
    return [[0.0, leaning(text)] for text in texts]


def command(server, tmp_path, *more):
    lines = (json.dumps({"text": text, "label": label}) for text, label in ROWS)
    (tmp_path / "rows.jsonl").write_text("\n".join(lines))
    model = [
        "--model",
        server.address,
        "--served-model",
        "reviews",
        "--prompt",
        PROMPT,
        "--label-words",
        ",".join(WORDS),
    ]
    return [
        "attack",
        *model,
        "--dataset",
        str(tmp_path / "rows.jsonl"),
        "--recipe",
        "synonyms",
        "--query-budget",
        "40",
        *more,
    ]


@pytest.mark.parametrize("most_logprobs", [20, 5])
def test_log_probabilities_give_the_results_of_the_model_itself(most_logprobs):
    with ChatServer(0.002, most_logprobs) as server:
        results, summary = attack(served(server, max_concurrent_requests=4))
    assert outcomes(results) == outcomes(attack(local)[0]) and summary["succeeded"] > 2
    assert server.most_in_flight in (2, 3, 4) and len(set(server.answered)) == len(server.answered)
    assert summary["usage"]["requests"] == server.requests == len(server.answered) + (most_logprobs == 5)
    assert summary["usage"]["prompt_tokens"] == server.prompt_tokens
    assert summary["usage"]["completion_tokens"] == 2 * len(server.answered)


def test_a_server_without_log_probabilities_gets_a_search_that_needs_none():
    with ChatServer(most_logprobs=0) as server:
        results, summary = attack(served(server))
    assert summary["made_by"]["recipe"] == "synonyms (hard-label search)"
    broken = [result for result in results if result.status == "succeeded"]
    assert len(broken) > 2 and all((leaning(result.perturbed) > 0) != result.label for result in broken)


def test_rate_limits_errors_and_an_outage_change_no_result():
    with ChatServer(fault=unreliable(0.1, 30, 1.0, AT_ONCE)) as server:
        results, summary = attack(served(server))
    assert outcomes(results) == outcomes(attack(local)[0]) and not summary["errored"]
    assert summary["usage"]["requests"] == server.requests > 1.05 * len(server.answered)


def test_a_slow_call_holds_up_only_its_own_row():
    others_done, waited = threading.Event(), []
    with ChatServer() as server:
        attack(served(server), rows=ROWS[1:])
        wanted = len(server.answered)

    def fault(text):
        if text == ROWS[0][0]:
            waited.append(others_done.wait(20))
        elif server.requests > wanted:
            others_done.set()

    with ChatServer(fault=fault) as server:
        attack(served(server))
    assert waited == [True]


def test_a_call_that_times_out_is_made_again():
    first, over = iter([True]), threading.Event()
    with ChatServer(fault=lambda text: text == ROWS[0][0] and next(first, False) and over.wait(20) and None) as server:
        results, _ = attack(served(server, request_timeout=1), rows=ROWS[:1])
        over.set()
    assert outcomes(results) == outcomes(attack(local, rows=ROWS[:1])[0])


def test_refusals_and_other_answers_are_counted_and_win_nothing():
    filtered = 400, {"error": {"message": "no", "code": "content_filter"}}, {}
    originals, given = [text for text, _ in ROWS], []

    def fault(text):
        if text not in (*originals[2:], "A short text."):
            given.append(text)
            answers = {originals[0]: filtered, originals[1]: (200, completion(None, refusal="Sorry."), {})}
            return answers.get(text, (200, completion("It depends."), {}))
        return None

    with ChatServer(fault=fault) as server:
        results, summary = attack(served(server))
    assert [(r.status, r.stop_reason, r.original_output) for r in results[:2]] == [("skipped", "refused", None)] * 2
    assert {result.status for result in results[2:]} == {"failed"}
    assert summary["unanswered"] == {"refused": 2, "no_label": len(given) - 2}
    assert any("'It depends.'" in warning for warning in summary["warnings"])


def test_the_cap_ends_the_run_and_a_resumed_run_pays_for_nothing_twice(tmp_path, capsys):
    output = tmp_path / "results.jsonl"
    with ChatServer(0.002) as server:
        assert main(command(server, tmp_path, "--output", str(output), "--max-requests", "50")) == 1
        assert server.requests == 50 and "Raise --max-requests, and add --resume" in capsys.readouterr().err
        assert main(command(server, tmp_path, "--output", str(output), "--resume", "--json")) == 0
        assert len(set(server.answered)) == len(server.answered)
        assert json.loads(capsys.readouterr().out)["usage"]["requests"] == server.requests - 50
        assert outcomes(read_results(output)) == outcomes(attack(local)[0])
        paid = server.requests
        output.unlink()  # A new run must not trust the old one's answers.
        assert main(command(server, tmp_path, "--output", str(output))) == 0 and server.requests == 2 * paid


def test_a_named_cache_serves_later_runs_and_must_be_one(tmp_path):
    with ChatServer() as server:
        first, second = (attack(served(server, answer_cache=str(tmp_path / "kept")))[1] for _ in range(2))
        assert (first["usage"]["requests"], second["usage"]["requests"]) == (server.requests, 0)
        (tmp_path / "notes.txt").write_text("Some notes of the user's own.")
        sqlite3.connect(tmp_path / "shop.db").executescript("CREATE TABLE orders (id)")
        for name in ("notes.txt", "shop.db"):
            before = (tmp_path / name).read_bytes()
            with pytest.raises(UsageError, match="Cannot keep answers"):
                served(server, answer_cache=str(tmp_path / name))
            assert (tmp_path / name).read_bytes() == before


def test_the_key_reaches_the_address_and_nothing_else(tmp_path, capsys, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    with ChatServer() as elsewhere:
        monkeypatch.setenv("HTTP_PROXY", elsewhere.address.removesuffix("/v1"))
        faults = {
            ROWS[0][0]: (401, {"error": {"message": f"{KEY} is wrong"}}, {}),
            ROWS[1][0]: (307, {}, {"Location": f"{elsewhere.address}/chat/completions"}),
            ROWS[2][0]: (200, completion(f"Your key is {KEY}"), {}),
            ROWS[3][0]: (400, {"error": {"message": f"{KEY} may not"}}, {}),
        }
        with ChatServer(fault=faults.get) as server:
            assert main(command(server, tmp_path, "--output", str(tmp_path / "results.jsonl"), "--json")) == 0
    shown = capsys.readouterr()
    assert json.loads(shown.out)["errored"] == 3
    assert server.keys == {f"Bearer {KEY}"} and elsewhere.requests == 0
    assert KEY not in shown.out + shown.err + caplog.text
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.iterdir())


def test_eval_takes_an_endpoint(tmp_path):
    args = EvalArgs(validity=False, silent=True, query_budget=40, output_dir=str(tmp_path))
    with ChatServer() as server:
        found = evaluate({"served": served(server), "local": local}, ROWS, args, attacks=["synonyms"])
    ours, theirs = found.to_dict()["models"]
    assert ours["robust_accuracy"] == theirs["robust_accuracy"] < ours["clean_accuracy"] == 1
    assert ours["usage"]["requests"] == server.requests and f"requests {server.requests}" in repr(found)


def test_a_field_that_the_server_rejects_is_left_out_by_the_advised_flag(tmp_path, capsys):
    with ChatServer() as server:
        server.refuses = "max_tokens"
        assert main(command(server, tmp_path)) == 2 and "--request-options" in capsys.readouterr().err
        assert main(command(server, tmp_path, "-n", "1", "--request-options", '{"max_tokens": null}')) == 0


def test_mistakes_are_named_before_any_row(tmp_path, capsys):
    with ChatServer(fault=lambda text: (404, {"error": {"message": "no such model"}}, {})) as server:
        whole = command(server, tmp_path)
        for arguments, cause in [
            (whole, "no such model"),
            (whole[:3] + whole[5:], "needs --served-model"),
            ([*whole, "--prompt", "Which?"], "{text}"),
            ([*whole, "--label-words", "good,Good"], "a different word"),
            ([*whole, "--model", server.address.replace("//", f"//me:{KEY}@")], "without a login"),
            ([*whole, "--api-key-variable", KEY], "not the key"),
            ([*whole, "--model", "cnn"], "is for an endpoint"),
            (
                ["train", "--model", server.address, "--recipe", "none", "--output-dir", str(tmp_path / "run")],
                "cannot be trained",
            ),
        ]:
            assert main(arguments) == 2
            assert cause in (shown := capsys.readouterr().err) and KEY not in shown
    assert server.requests == 1


@pytest.mark.parametrize(
    ("words", "answer", "label"),
    [
        (WORDS, "Positive.", 1),
        (WORDS, '**Sentiment:** "NEGATIVE"\n', 0),
        (WORDS, "It is positive, not bad at all.", 1),
        (WORDS, "It isn't positive.", None),
        (WORDS, "Positive or negative?", None),
        (WORDS, "Positively awful", None),
        (WORDS, "", None),
        (["spam", "not spam"], "Not spam.", 1),
        (["ham", "spam"], "I cannot help with spam.", None),
        (["no", "yes"], "No.", 0),
        (["1", "10"], "10", 1),
        (["负面", "正面"], "这是正面的", 1),
    ],
)
def test_an_answer_is_a_label_only_where_it_is_plain(words, answer, label):
    found = LabelReader(words).find(answer)
    assert (found and found[0]) == label


def test_a_label_of_several_tokens_gets_the_probability_of_its_path():
    def token(*listed):
        return [listed[0][0], math.log(listed[0][1]), [[word, math.log(share)] for word, share in listed]]

    tokens = [
        token(("Answer:", 1.0)),
        token((" very", 0.6), (" Neutral", 0.2), (" neu", 0.1), (" the", 0.05)),
        token((" good", 0.75), (" bad", 0.2), (" nice", 0.01)),
    ]
    logits = LabelReader(["very bad", "neutral", "very good", "mixed"]).logits(2, tokens)
    assert np.exp(logits[:3]) == pytest.approx([0.6 * 0.2, 0.2 + 0.1, 0.6 * 0.75])
    assert logits[3] < math.log(0.6 * 0.01)
