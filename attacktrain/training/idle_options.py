"""Refusing a setting that the run would never read."""

from __future__ import annotations

from collections.abc import Sequence

from attacktrain.attacks.searches.sampling import SamplingSearch
from attacktrain.errors import UsageError
from attacktrain.training.adversaries import SearchAdversary, TableAdversary
from attacktrain.training.args import TrainingArgs
from attacktrain.training.methods.simple import Flooding, Plain
from attacktrain.training.plan import Plan


def refuse_idle_options(
    plan: Plan, asked: TrainingArgs, implied: Sequence[str], has_baseline: bool, overrides_step: bool
) -> None:
    """`implied` are settings that the user did not choose."""
    if asked.compile == "on" and overrides_step:
        raise UsageError("--compile cannot apply to an overridden `training_step`. Compile the model yourself.")
    idle = _idle_in(plan, asked)
    if not has_baseline:
        idle["max_clean_drop"] = "a run that hardens a model beside a baseline, with no overridden `evaluate`"
    if asked.num_scored_epochs:  # A run on few rows sets both itself, and `--config` hands them to the next.
        idle.pop("doubtful_share", None)
    defaults = TrainingArgs(), TrainingArgs().with_defaults()
    for name, purpose in idle.items():
        if name not in implied and all(getattr(asked, name) != getattr(default, name) for default in defaults):
            raise UsageError(f"--{name.replace('_', '-')} is for {purpose}. This run would not use it: leave it out.")


def _idle_in(plan: Plan, asked: TrainingArgs) -> dict[str, str]:
    """The settings that the plan does not read, each with what it is for."""
    adversary, idle = plan.adversary, {}
    if adversary is not None and not isinstance(adversary, SearchAdversary | TableAdversary):
        return {}  # A user's own may read any.
    attacks = adversary.job.attacks if adversary else ()
    asks_the_model = adversary is not None and adversary.name in ("recipe", "swift")
    if not asks_the_model:
        idle["keep_worst"] = idle["query_budget_train"] = "a search that asks the model, as --train-search recipe is"
    if asks_the_model or all(isinstance(attack.search, SamplingSearch) for attack in attacks):
        idle["edit_share"] = "one unverified round of word edits, as --train-search gradient or random makes"
    if not any(part.replaceable_by_fit for attack in attacks for part in attack.constraints):
        idle["judge_every_edit"] = "a recipe with a sentence encoder, such as textfooler"
    if not (isinstance(adversary, TableAdversary) and any(table.scorer for table in adversary.tables)):
        idle["doubtful_share"] = "an edit table whose swaps have fit scores, as that of textfooler has"
    if adversary is None:
        idle["num_train_adv_examples"] = idle["attack_epoch_interval"] = "training against a recipe"
    elif adversary.name != asked.train_search:
        idle["train_search"] = "a recipe that searches, and not one that draws its edits at random"
    if not plan.hardens and isinstance(plan.method, Plain | Flooding):
        idle["alpha"] = "training against a recipe, or with a method that has an adversarial loss"
    return idle
