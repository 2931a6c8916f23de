"""Attacks a mock chat endpoint that takes 100 ms a call, with and without faults. Run it on an idle machine."""

import multiprocessing
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from chat_server import PROMPT, ChatServer, leaning, unreliable

ROWS, AT_ONCE, DELAY = 200, 32, 0.1


def serve(faulty: bool, pipe: Connection) -> None:
    with ChatServer(DELAY, fault=unreliable(0.1, 1000, 5.0) if faulty else lambda text: None) as server:
        pipe.send(server.address)
        pipe.recv()
        pipe.send(len(server.answered))


def main() -> None:
    from attacktrain import AttackArgs, Attacker, ServedArgs, ServedClassifier
    from attacktrain.data import load_examples

    rows = [(text, int(leaning(text) > 0)) for text, _ in load_examples("demo", split="train")[:ROWS]]
    found = []
    for faulty in (False, True):
        ours, theirs = multiprocessing.Pipe()
        multiprocessing.get_context("spawn").Process(target=serve, args=(faulty, theirs), daemon=True).start()
        limits = ServedArgs(max_concurrent_requests=AT_ONCE)
        model = ServedClassifier(ours.recv(), "mock", PROMPT, ["negative", "positive"], limits)
        attacker = Attacker("synonyms", rows, AttackArgs(num_examples=-1, silent=True), model=model)
        start, results = time.perf_counter(), attacker.attack_dataset()
        seconds, summary = time.perf_counter() - start, attacker.summary()
        ours.send("done")
        rate = ours.recv() / seconds
        found.append([result.to_dict() for result in results])
        print(
            f"faults {faulty}: {summary['usage']['requests']} requests in {seconds:.1f} s, {summary['errored']} errored"
        )
        print(f"  {rate:.0f} answers a second, {rate * DELAY / AT_ONCE:.0%} of the server's limit")
    print("The same results:", found[0] == found[1])


if __name__ == "__main__":
    main()
