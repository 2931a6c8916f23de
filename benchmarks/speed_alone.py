"""The figures of speed.py that need no peer: memory, start-up, and the price of training."""

import resource
import statistics
import subprocess
import sys
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
from speed_ours import train_epoch

from attacktrain import AttackArgs, Attacker, build_attack


def _instant(texts: list[str]) -> np.ndarray:
    """A victim that takes no time, and gives way about as soon as a real one."""
    return np.array([(0.0, zlib.crc32(text.encode()) / 2**32 - 0.01) for text in texts])


def _peak_megabytes(texts: list[str], count: int) -> tuple[float, float]:
    rows = [(f"{texts[i % len(texts)]} {i}", 1) for i in range(count)]
    attacker = Attacker("synonyms", rows, AttackArgs(silent=True), model=_instant)
    loaded = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    for _ in attacker.stream():
        pass
    return loaded, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def memory(texts: list[str]) -> dict[str, float]:
    """The peak of a fresh process, before and after it attacks."""
    peaks = {}
    for count in (1000, 10_000):
        # A child of this process would start with this one's peak.
        with ProcessPoolExecutor(1, get_context("forkserver")) as process:
            loaded, peak = process.submit(_peak_megabytes, texts, count).result()
        peaks |= {f"megabytes_loaded_{count}": loaded, f"megabytes_peak_{count}": peak}
    return peaks


def _attack_megabytes(words: int) -> float:
    def victim(texts: list[str]) -> list[list[float]]:
        """It reads every word. Every edit helps, and none is enough."""
        return [[0.0, 2.0 + text.count("good")] for text in texts]

    rows = [(" ".join(f"good {i}" for i in range(words // 2)), 1)]
    attacker = Attacker("synonyms", rows, AttackArgs(silent=True, query_budget=words * 3 // 2), model=victim)
    loaded = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    attacker.attack_dataset()
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - loaded) / 1024


def memory_by_length() -> dict[str, float]:
    """What attacking one long text adds to the peak of a fresh process."""
    added = {}
    for words in (2000, 20_000):
        with ProcessPoolExecutor(1, get_context("forkserver")) as process:
            added[f"megabytes_{words}"] = process.submit(_attack_megabytes, words).result()
    return added


def help_time() -> dict[str, float]:
    def once() -> float:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "attacktrain", "--help"], check=True, capture_output=True)
        return time.perf_counter() - start

    return {"seconds": statistics.median(once() for _ in range(5))}


def training_price(model: str, rows: list[Any]) -> dict[str, float]:
    """An epoch in which every row gets one unverified round, as a multiple of a clean epoch."""

    def seconds(recipe: str | None) -> float:
        parts = train_epoch({"model": model, "rows": rows}, recipe and build_attack(recipe))["parts"]
        return parts["train"] + parts["attack"]

    before, swift, synonyms, after = map(seconds, (None, "swift", "synonyms", None))
    clean = (before + after) / 2
    return {"clean_seconds": clean, "swift_times": swift / clean, "synonyms_times": synonyms / clean}
