"""Our half of speed.py: the same jobs that speed_peer.py takes."""

import gc
import time
from dataclasses import replace
from typing import Any

import torch

from attacktrain import Attack, AttackArgs, Attacker, build_attack
from attacktrain.attacks.constraints import FreezeFields, SamePartOfSpeech

_ALL_THREADS = torch.get_num_threads()


def attack_for(job: dict[str, Any]) -> Attack:
    """Without the part-of-speech check, which TextAttack cannot make offline."""
    attack = build_attack(job["recipe"], lexicon=job["lexicon"], stopwords=job["stopwords"])
    kept = [part for part in attack.constraints if not isinstance(part, SamePartOfSpeech | FreezeFields)]
    return replace(attack, constraints=kept)


def records(results: Any) -> list[dict[str, Any]]:
    return [{key: getattr(result, key) for key in ("status", "queries", "words_changed")} for result in results]


def bare_seconds(network: Any, tokens: int, length: int) -> float:
    """What the model's own fp32 forward pass needs for as many tokens, in full batches without padding."""
    batch = min(32_768, 2048 * 768 // network.config.hidden_size) if network.device.type == "cpu" else 65_536
    ids = torch.randint(1000, 2000, (max(1, batch // 2 // length), length))
    ids = ids.to(network.device)
    with torch.inference_mode():
        network.module(input_ids=ids).logits.cpu()
        start = time.perf_counter()
        network.module(input_ids=ids).logits.cpu()
    return (time.perf_counter() - start) * tokens / ids.numel()


def measure(job: dict[str, Any]) -> dict[str, Any]:
    torch.set_num_threads(job["threads"] or _ALL_THREADS)
    attack = attack_for(job)
    rows = [tuple(row) for row in job["rows"]]
    args = AttackArgs(precision=job["precision"], silent=True)
    attacker = Attacker(attack, rows, args, model=job["model"])
    attacker.victim.scores(["Warms the model up."])
    gc.collect()  # What loading left behind.
    results = attacker.attack_dataset()
    summary, network = attacker.summary(), attacker.victim.network
    lengths = [len(row.ids) for row in network.encode([result.original for result in results])]
    return {
        "seconds": summary["seconds"],
        "results": records(results),
        "precision": summary["made_by"]["precision"],
        "profile": summary["profile"],
        "bare_seconds": bare_seconds(network, summary["profile"]["tokens"], sum(lengths) // len(lengths)),
    }
