"""Several attacks on one model, each on the rows that survived those before it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from attacktrain.attacks.runs import AttackRun
from attacktrain.data import Examples
from attacktrain.evaluation.stored import stored_results
from attacktrain.reporting import terminal
from attacktrain.reporting.results import AttackResult, Totals
from attacktrain.task_specs import spec_of
from attacktrain.tasks.classification import is_robust


@dataclass
class Cascade:
    examples: Examples
    folder: Path | None
    resume: bool
    verbose: bool
    on_all_rows: bool = False
    """Each attack meets every row, and its stage counts the rows that it alone leaves standing."""
    title: str | None = None
    """Of the progress bar, in place of the attack's name."""
    results: list[list[AttackResult]] = field(default_factory=list)
    """Those of each stage."""
    worst: dict[int, AttackResult] = field(default_factory=dict)
    """By position: the result that broke the row, else the nearest miss. `queries` sums the attacks up to then."""
    broken_by: dict[int, str] = field(default_factory=dict)
    tried: set[int] = field(default_factory=set)
    """The positions at which some attack had an edit to try, or no need of one."""
    stages: list[tuple[AttackRun, Totals, int]] = field(default_factory=list)
    """Each attack, its totals, and the rows still standing after it."""

    def attack(self, runs: Sequence[AttackRun]) -> None:
        for number, run in enumerate(runs, 1):
            standing = [position for position in range(len(self.examples)) if position not in self.broken_by]
            asked = list(range(len(self.examples))) if self.on_all_rows else standing
            results = self._results(run, asked, f"attack-{number}.jsonl")
            self._keep_worst(run, {position: results[position] for position in standing})
            self.results.append(list(results.values()))
            self.stages.append((run, Totals.of(results.values()), sum(survived(run, r) for r in results.values())))

    def attack_all(self, run: AttackRun) -> list[AttackResult]:
        """An attack on every row, broken before or not. It counts towards the worst case, and is no stage."""
        results = self._results(run, list(range(len(self.examples))), f"{run.attack.name}.jsonl")
        self._keep_worst(run, {position: r for position, r in results.items() if position not in self.broken_by})
        return list(results.values())

    def _keep_worst(self, run: AttackRun, results: dict[int, AttackResult]) -> None:
        for position, result in results.items():
            if not result.untried:
                self.tried.add(position)
            earlier = self.worst.get(position)
            nearer = earlier is None or (result.perturbed_score or 0) > (earlier.perturbed_score or 0)
            if not survived(run, result):
                self.broken_by[position] = run.attack.name
            chosen = earlier if earlier and survived(run, result) and not nearer else result
            self.worst[position] = replace(chosen, queries=result.queries + (earlier.queries if earlier else 0))

    def standing_against(self, runs: Sequence[AttackRun]) -> int:
        """The rows that some of the attacks leave standing. They are run on the rows that the others got to first."""
        if self.on_all_rows:
            stages = ((run, results) for (run, _, _), results in zip(self.stages, self.results) if run in runs)
            held = ([survived(run, result) for result in results] for run, results in stages)
            return sum(map(all, zip(*held)))
        names = [run.attack.name for run, _, _ in self.stages]
        chosen = {run.attack.name for run in runs}
        standing = {p for p, name in self.broken_by.items() if name not in chosen and self.worst[p].status != "skipped"}
        for run in runs:
            number = names.index(run.attack.name)
            untried = sorted(position for position in standing if names.index(self.broken_by[position]) < number)
            results = self._results(run, untried, f"attack-{number + 1}-unseen.jsonl")
            standing -= {position for position, result in results.items() if not survived(run, result)}
        return len(standing) + len(self.examples) - len(self.broken_by)

    def _results(self, run: AttackRun, positions: list[int], file: str) -> dict[int, AttackResult]:
        results: list[AttackResult] = []
        with ExitStack() as stack:
            bar = stack.enter_context(
                terminal.progress(len(positions), self.title or run.attack.name, "row", self.verbose)
            )
            path = self.folder / file if self.folder and positions else None
            rows = self.examples.select(positions)
            for result in stored_results(run, rows, path, self.resume, stack, rows_may_change=bool(self.worst)):
                results.append(result)
                bar.update()
        return dict(zip(positions, results, strict=True))


def survived(run: AttackRun, result: AttackResult) -> bool:
    return is_robust(result) if spec_of(run.victim.task).has_classes else result.status == "failed"
