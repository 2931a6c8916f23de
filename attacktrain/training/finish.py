"""After the last epoch: choosing the model within the budget, testing it once, and writing the run up."""

from __future__ import annotations

from contextlib import nullcontext
from functools import cache
from typing import Any

from attacktrain.evaluation import lineage
from attacktrain.models.folding import folds
from attacktrain.models.store.pretrained import load_tokenizer
from attacktrain.training import budget, reading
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
    last, best = copy_weights(module), session.kept["best"]
    split = "validation" if job.test is None else "test"

    @cache
    def scored(share: float, split: str, attacked: bool, repaired: bool, plainly: bool = False) -> Scores:
        put_weights(module, budget.blend(session.kept.get("baseline", best), best, share))
        seed_globals(args.random_seed, split)
        rows, count = (
            (job.test, args.num_test_adv_examples) if split == "test" else (job.validation, args.num_eval_adv_examples)
        )
        assert rows is not None
        with session.stoppable("eval"), nullcontext() if repaired else job.network.unrepaired():
            scorer.calibrate()
            with job.measure.as_saved(job.network), job.network.as_plainly_loaded() if plainly else nullcontext():
                return scorer.score_as_it_is(rows, count if attacked else 0, lambda: session.pause(may_save=False))

    def scores_at(share: float, split: str = "validation", attacked: bool = False) -> Scores:
        return scored(share, split, attacked, job.network.record.spelling is not None)

    best_epoch, warnings = state.history[state.best_epoch - 1], list(inputs.warnings)
    share, trade_off, alone = 1.0, None, None
    is_stale = job.measure.sets_a_threshold or any(key.startswith("quick_") for key in best_epoch)
    try:
        if job.network.record.spelling and job.task.metric_is_a_fraction:
            cost = budget.drop_of(job.measure, scored(1.0, "validation", False, False), scores_at(1.0))[0]
            if reading.costs_accuracy(cost, len(scores_at(1.0).predicted[0])):
                job.network.record.spelling, is_stale = None, True
                warnings.append(f"Spelling repair is off, since it cost {cost:.1f} points on clean validation rows.")
        if "baseline" in session.kept:
            baseline = scored(0.0, "validation", False, False)
            share = budget.choose_share(job.measure, args.max_clean_drop, baseline, scores_at)
            drop = budget.drop_of(job.measure, baseline, scores_at(share))
            curve = {1.0: best_epoch, share: scores_at(share, attacked=split == "validation").to_dict()}
            curve[0.0] = scored(0.0, "validation", split == "validation", False).to_dict()
            trade_off = report.trade_off(
                job, share, drop, curve, scored(0.0, split, True, False), len(baseline.predicted[0])
            )
        final = scores_at(share, split, True) if job.test is not None or trade_off or is_stale else None
        if final:
            session.append_results(report.results_file(split), final.results)
        if job.network.record.spelling or job.network.record.windows:
            alone = report.figures_of(job, scored(share, split, True, True, plainly=True).to_dict())
        put_weights(module, budget.blend(session.kept.get("baseline", best), best, share))
        # Again, in case a run that was killed had got further than this one did.
        session.export("best_model", described := plan.describe(share > 0 and state.attacked_by(state.best_epoch)))
    finally:
        put_weights(module, last)
    if args.save_last:
        session.export("last_model", loop.describe_last())

    def write_up() -> dict[str, Any]:
        folder = session.folder.path
        lineage.write_rows(folder, inputs.training_rows)
        results = report.final_results(folder, split, state.best_epoch)
        about = described | {"precision": loop.stepper.precision, "step": loop.stepper.lean.description}
        about |= {"scored_by": scorer.attack_run().made_by() if results else None, "trade_off": trade_off}
        about |= {
            "fold_characters": folds(job.network.tokenizer),
            "repair_spelling": job.network.record.spelling is not None,
            "window": job.network.record.windows and job.network.record.windows.size,
            "weights_alone": alone,
        }
        if about["fold_characters"] and not folds(load_tokenizer(str(folder / "best_model"))):
            about["auto_tokenizer_folds"] = False
            warnings.append(card.FOLDING_IS_LOST)
        summary = report.summarise(job, folder, state, about, final, results, warnings, plan.hardens)
        evaluation = card.as_evaluation(summary, job.measure, results, job.network.label_names)
        evaluation.write_report(folder / card.REPORT_FILE)
        card.write_card(
            folder / "best_model", evaluation, card.about_reading(summary, job.measure) + card.about_folding(summary)
        )
        session.trackers.numbers("best", summary | {"format_version": None}, state.steps)
        session.folder.finish(summary)
        return summary

    return job.processes.on_main(write_up)
