"""Choosing a run's model: the most hardened one within the limits that is clearly worse under no kind of edit."""

from __future__ import annotations

from bisect import bisect_left
from typing import NamedTuple

from attacktrain.measures.agreement import Agreement
from attacktrain.training import budget, harm
from attacktrain.training.candidates import Candidates

_STEPS = 20
_RETREATS = (1.0, 0.75, 0.5, 0.25, 0.0)


class Choice(NamedTuple):
    share: float
    limit: str | None
    """The flag that cut it back last, or "harm"."""
    harmed: list[str]
    """The kinds of edit under which a more hardened model was clearly worse."""
    is_allowed: bool
    """False if even the baseline's weights break a limit, which only the run's way of reading can cause."""


def choose(candidates: Candidates) -> Choice:
    job, baseline = candidates.job, candidates.baseline
    assert baseline is not None
    args, has_labels = job.args, not isinstance(job.measure, Agreement)

    def changes_too_many(share: float) -> bool:
        if args.max_changed is None:
            return False
        changes = candidates.changes(candidates.at(share))
        return is_over_cap(len(changes.listed), changes.rows, args.max_changed)

    share, limit, harmed = 1.0, None, list[str]()
    if has_labels:
        share = budget.choose_share(
            job.measure,
            args.max_clean_drop,
            candidates.scores(baseline),
            lambda at: candidates.scores(candidates.at(at)),
        )
        limit = "--max-clean-drop" if share < 1 else None
    if changes_too_many(share):
        grid = [step / _STEPS for step in range(round(share * _STEPS))] or [0.0]
        share, limit = grid[max(0, bisect_left(grid, True, key=changes_too_many) - 1)], "--max-changed"
    for at in dict.fromkeys(round(share * retreat, 4) for retreat in _RETREATS):
        if changes_too_many(at) or (0 < at < share and has_labels and _costs_too_much(candidates, at)):
            continue
        if not (worse := harm.clearly_worse(candidates.kinds_of_edit(candidates.at(at)))):
            return Choice(at, "harm" if harmed else limit, harmed, True)
        harmed += [kind for kind in worse if kind not in harmed]
    return Choice(0.0, "harm" if harmed else limit, harmed, False)


def is_over_cap(changed: int, rows: int, cap: float) -> bool:
    """The largest blend that changes k of n rows changes a new row with probability (k + 1) / (n + 1)."""
    return changed > 0 and (changed + 1) / (rows + 1) > cap + 1e-9


def _costs_too_much(candidates: Candidates, share: float) -> bool:
    assert candidates.baseline is not None
    job, scores = candidates.job, candidates.scores(candidates.at(share))
    return (
        budget.drop_of(job.measure, candidates.scores(candidates.baseline), scores)[0] > job.args.max_clean_drop + 1e-9
    )


def about_choice(choice: Choice) -> list[str]:
    found = []
    if choice.harmed:
        found.append(
            f"The hardened model was clearly worse than the baseline under {', '.join(choice.harmed)} edits, so it was "
            f"not chosen: the best model has {choice.share:.0%} of its weights. --recipe everyday trains on every kind."
        )
    if not choice.share and choice.limit != "harm":
        found.append(
            f"No hardened model is within {choice.limit}, so the best model is the baseline. Raise that limit."
        )
    return found
