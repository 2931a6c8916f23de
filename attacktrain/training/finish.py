"""After the last epoch: choosing the model within the budget, testing it once, and writing the run up."""

from __future__ import annotations

from typing import Any

from attacktrain.evaluation import lineage
from attacktrain.models.folding import folds
from attacktrain.models.store.pretrained import load_tokenizer
from attacktrain.training import budget, harm, reading
from attacktrain.training.candidates import Candidates
from attacktrain.training.choice import about_choice, choose
from attacktrain.training.loop import Loop
from attacktrain.training.report import card, verdict
from attacktrain.training.report import summary as report
from attacktrain.training.run.weights import copy_weights, put_weights
from attacktrain.training.scoring import Scorer


def finish(loop: Loop, scorer: Scorer, inputs: report.Inputs) -> dict[str, Any]:
    job, session, state, plan = loop.job, loop.session, loop.state, loop.plan
    module, args = job.network.module, job.args
    session.saves = False  # The last epoch ended with a checkpoint, and the model is about to hold other weights.
    last, models = copy_weights(module), Candidates(job, session, scorer)
    split, baseline = report.split_of(job), models.baseline
    best_epoch, warnings = state.history[state.best_epoch - 1], list(inputs.warnings)
    share, kinds = 1.0, list[dict[str, Any]]()
    final = trade_off = alone = changes = intervals = None
    try:
        # A repair that the model came with stays.
        is_new = job.network.record.spelling and not (job.incoming and job.incoming.record.spelling)
        if is_new and job.task.metric_is_a_fraction and not job.validation.is_answered().any():
            cost, interval = models.cost_of_repair()
            if reading.costs_accuracy(cost, interval) or (baseline and cost > args.max_clean_drop + 1e-9):
                job.network.record.spelling, is_new = None, False
                warnings.append(f"Spelling repair is off, since it cost {cost:.1f} points on clean validation rows.")
        if baseline:
            choice = choose(models)
            if not choice.is_allowed and is_new:
                job.network.record.spelling = None
                warnings.append("Spelling repair is off, since it alone changed too many validation predictions.")
                choice = choose(models)
            share, in_full = choice.share, split == "validation"
            warnings += about_choice(choice)
            clean = models.scores(baseline)
            drop = budget.drop_of(job.measure, clean, models.scores(models.at(share)))
            curve = {1.0: best_epoch, share: models.scores(models.at(share), attacked=in_full).to_dict()}
            curve[0.0] = models.scores(baseline, attacked=in_full).to_dict()
            before = models.scores(baseline, split, True) if split else None
            trade_off = report.trade_off(job, choice, drop, curve, before, len(clean.predicted[0]))
        if split:
            chosen = models.at(share)
            final = models.scores(chosen, split, True)
            session.append_results(report.results_file(split), final.results)
            if baseline:
                before = models.scores(baseline, split, True)
                intervals = verdict.differences(job.measure, job.task.spec.name, before, final)
                changes = models.changes(chosen, split, True) if job.incoming else None
            if job.network.record.spelling or job.network.record.windows:
                alone = report.figures_of(job, models.scores(chosen, split, True, plainly=True).to_dict())
            kinds = models.kinds_of_edit(chosen, split)
            if worse := harm.clearly_worse(kinds):
                warnings.append(f"On the {split} rows, the best model is clearly worse under {', '.join(worse)} edits.")
        models.put(share)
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
            "continued": job.incoming is not None,
            "changed_predictions": changes and changes.share.value,
            "changes": changes and changes.to_dict() | {"rows": changes.rows, "by_class": changes.by_class()},
            "kinds_of_edit": kinds,
            "difference_intervals": intervals,
        }
        if about["fold_characters"] and not folds(load_tokenizer(str(folder / "best_model"))):
            about["auto_tokenizer_folds"] = False
            warnings.append(card.FOLDING_IS_LOST)
        summary = report.summarise(job, folder, state, about, final, results, warnings, plan.hardens)
        evaluation = card.as_evaluation(summary, job.measure, results, job.network.label_names)
        evaluation.changes = changes
        if changes:
            changes.write(folder / card.CHANGES_FILE)
        evaluation.write_report(folder / card.REPORT_FILE)
        card.write_card(
            folder / "best_model", evaluation, card.about_reading(summary, job.measure) + card.about_folding(summary)
        )
        session.trackers.numbers("best", summary | {"format_version": None}, state.steps)
        session.folder.finish(summary)
        return summary

    return job.processes.on_main(write_up)
