"""After the last epoch: choosing the model within the budget, testing it once, and writing the run up."""

from __future__ import annotations

from functools import cache
from typing import Any

from attacktrain.evaluation import lineage
from attacktrain.models.folding import folds
from attacktrain.training import budget
from attacktrain.training.loop import Loop
from attacktrain.training.randomness import seed_globals
from attacktrain.training.report import card
from attacktrain.training.report import summary as report
from attacktrain.training.run.weights import copy_weights, put_weights
from attacktrain.training.scoring import Scorer, Scores


def finish(loop: Loop, scorer: Scorer, inputs: report.Inputs) -> dict[str, Any]:
    job, session, state, plan = loop.job, loop.session, loop.state, loop.plan
    module, args = job.network.module, job.args
    session.saves = False  # The last epoch ended with a checkpoint, and the model is about to hold other weights.
    if args.save_last:
        session.export("last_model", loop.describe_last())
    last, best = copy_weights(module), session.kept["best"]

    def scores_at(share: float, split: str = "validation", attacked: bool = True) -> Scores:
        return scored(share, split, attacked)  # The cache tells a keyword from a default.

    @cache
    def scored(share: float, split: str, attacked: bool) -> Scores:
        put_weights(module, budget.blend(session.kept.get("baseline", best), best, share))
        seed_globals(args.random_seed, split)
        rows, count = (
            (job.test, args.num_test_adv_examples) if split == "test" else (job.validation, args.num_eval_adv_examples)
        )
        assert rows is not None
        with session.stoppable("eval"):
            return scorer.score(rows, count if attacked else 0, lambda: session.pause(may_save=False))

    best_epoch = state.history[state.best_epoch - 1]
    split, share, trade_off = "validation" if job.test is None else "test", 1.0, None
    try:
        if "baseline" in session.kept:
            share = budget.choose_share(job.measure, args.max_clean_drop, lambda at: scores_at(at, attacked=False))
            curve = {at: scores_at(at, attacked=split == "validation").to_dict() for at in {0.0, share}}
            curve.setdefault(1.0, best_epoch)
            drop = budget.drop_of(job.measure, scores_at(0.0, attacked=False), scores_at(share, attacked=False))
            rows = len(scores_at(0.0, attacked=False).predicted[0])
            trade_off = report.trade_off(job, share, drop, curve, scores_at(0.0, split), rows)
        was_quick = any(key.startswith("quick_") for key in best_epoch)
        final = scores_at(share, split) if job.test is not None or trade_off or was_quick else None
        if final:
            session.append_results(report.results_file(split), final.results)
        put_weights(module, budget.blend(session.kept.get("baseline", best), best, share))
        # Again, in case a run that was killed had got further than this one did.
        session.export("best_model", described := plan.describe(share > 0 and state.attacked_by(state.best_epoch)))
    finally:
        put_weights(module, last)

    def write_up() -> dict[str, Any]:
        folder = session.folder.path
        lineage.write_rows(folder, inputs.training_rows)
        results = report.final_results(folder, split, state.best_epoch)
        about = described | {"precision": loop.stepper.precision, "step": loop.stepper.lean.description}
        about |= {"scored_by": scorer.attack_run().made_by() if results else None, "trade_off": trade_off}
        about |= {"fold_characters": folds(job.network.tokenizer)}
        summary = report.summarise(job, folder, state, about, final, results, inputs.warnings, plan.hardens)
        evaluation = card.as_evaluation(summary, job.measure, results, job.network.label_names)
        evaluation.write_report(folder / card.REPORT_FILE)
        card.write_card(folder / "best_model", evaluation)
        session.trackers.numbers("best", summary | {"format_version": None}, state.steps)
        session.folder.finish(summary)
        return summary

    return job.processes.on_main(write_up)
