"""The defaults for few rows, on which three epochs harden little."""

from __future__ import annotations

import math
import sys
from dataclasses import replace

from attacktrain.errors import in_callers_terms
from attacktrain.training.adversaries.base import rows_attacked
from attacktrain.training.args import TrainingArgs
from attacktrain.training.job import Job
from attacktrain.training.plan import Plan

_MOST_EPOCHS = 10
_ROWS_WITH_DOUBTFUL_SWAPS = 1000


def lengthened(job: Job, plan: Plan, asked: TrainingArgs, has_rows_to_validate: bool) -> TrainingArgs:
    """The run's settings, with more epochs if it has few rows, and enough validation rows to show what that costs.

    No more epochs are attacked in scoring than would have been, since scoring takes longer than so small an epoch.
    """
    args, adversary, rows = job.args, plan.adversary, len(job.train)
    if not adversary or asked.num_epochs is not None or args.clean_epochs >= args.epochs:
        return args
    epochs = min(_MOST_EPOCHS, args.clean_epochs + math.ceil(adversary.rows_to_learn_from / rows))
    if epochs <= args.epochs or not job.task.metric_is_a_fraction or not has_rows_to_validate or not rows_attacked(job):
        return args
    args = replace(args, num_epochs=epochs, num_scored_epochs=args.num_scored_epochs or args.epochs)
    if asked.doubtful_share is None:
        share = min(1.0, round(_ROWS_WITH_DOUBTFUL_SWAPS / rows, 2))
        args = replace(args, doubtful_share=max(share, args.doubtful_share or 0))
    adversary.job = replace(adversary.job, args=args)
    if job.verbose:
        notice = f"With only {rows:,} training rows, this run takes {epochs} epochs. Choose otherwise with --epochs."
        print(in_callers_terms(notice), file=sys.stderr)
    return args
