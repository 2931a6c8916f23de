"""What a run's settings mean: which method, and which adversary."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from attacktrain.attacks.searches.sampling import SamplingSearch
from attacktrain.errors import NoGradients, UsageError, unknown_name
from attacktrain.recipes import build_attack
from attacktrain.reporting.terminal import warn
from attacktrain.training.adversaries import Adversary, SearchAdversary, TableAdversary
from attacktrain.training.adversaries.balanced import Balanced, BalancedAdversary
from attacktrain.training.adversaries.edit_table import NoTable
from attacktrain.training.args import SEARCHES
from attacktrain.training.job import Job
from attacktrain.training.methods import build_method
from attacktrain.training.methods.base import Method

_EMBEDDING_RATE = 10
"""Makes each word of a harmful row count, so that hiding a few is not enough. On noisy labels it would overfit."""


@dataclass(frozen=True)
class Plan:
    method: Method
    spec: str
    """The method's settings before training, which may change its attributes."""
    adversary: Adversary | None = None
    no_table: str | None = None
    """Why the edit table could not be used."""
    embedding_rate: float = 1
    """The word embeddings' learning rate, over the other weights'."""

    @property
    def hardens(self) -> bool:
        return bool(self.adversary or self.method.search or self.method.perturbs_embeddings)

    def describe(self, attacked: bool) -> dict[str, Any]:
        """A model that met no adversarial row has not been `attacked`, whatever the run did later."""
        adversary = self.adversary
        of_adversary = {"train_search": None, "attack_every": None, "edit_table": None, "no_edit_table": self.no_table}
        of_adversary |= adversary.describe() if adversary else {}
        return {
            "method": self.spec,
            **of_adversary,
            "trained_against": adversary.provenance() if adversary and attacked else [],
        }


def make_plan(job: Job, adversary: Adversary | None) -> Plan:
    job = replace(job, attacks=[job.measure.for_training(attack, job.train) for attack in job.attacks])
    args = job.args
    if not isinstance(adversary, Adversary | None):
        raise UsageError(f"An adversary is an instance of Adversary, not {adversary!r}.")
    if adversary is None and job.measure.rare_class is not None and _samples_by_default(job):
        adversary = BalancedAdversary(job.measure.rare_class)
        args = replace(args, method=Balanced(adversary))
    each_step = adversary.each_step if adversary else job.attacks and args.attack_epoch_interval == 1
    method = args.method or (job.task.default_method if each_step else "plain")
    method = build_method(method) if isinstance(method, str) else method
    if not isinstance(method, Method):
        raise UsageError(f"A method is a name or a Method, not {type(method).__name__}.")
    if method.search not in (None, *SEARCHES):
        raise unknown_name(f"search of {type(method).__name__}:", str(method.search), SEARCHES)
    if method.search and args.attack_epoch_interval > 1:
        raise UsageError(f"The method `{method.name}` attacks at every step. Leave out --attack-epoch-interval.")
    if not job.attacks and not adversary and method.search == "random":
        job = replace(job, attacks=[build_attack("synonyms")])
    if method.perturbs_embeddings or (method.search and not job.attacks and not adversary):
        _ = job.network.embedding
    plan = Plan(method, method.spec(), adversary)
    if isinstance(method, Balanced) and job.measure.words_decide and not job.incoming:
        plan = replace(plan, embedding_rate=_EMBEDDING_RATE)
    if (job.attacks or plan.hardens) and args.clean_epochs >= args.epochs:
        warn(f"All {args.epochs} epochs are clean, so nothing adversarial is trained on. Lower --num-clean-epochs.")
    if adversary:
        adversary.setup(job)
        return plan
    if job.attacks:
        return _with_recipes(plan, job)
    for name in ("attack_every", "train_search", "query_budget_train", "keep_worst"):
        if getattr(args, name):
            raise UsageError(f"--{name.replace('_', '-')} needs a recipe to attack with. Choose one, or leave it out.")
    return plan


def _samples_by_default(job: Job) -> bool:
    """Whether the run trains on sampled edits, with no word from the user on how."""
    args, sampled = job.args, [isinstance(attack.search, SamplingSearch) for attack in job.attacks]
    chosen = args.method or args.train_search or args.attack_every or args.attack_epoch_interval > 1
    return bool(sampled) and all(sampled) and not chosen


def _with_recipes(plan: Plan, job: Job) -> Plan:
    search = job.args.train_search or plan.method.search or "recipe"
    window = job.args.attack_every or (1 if plan.method.search else None)
    samples = [isinstance(attack.search, SamplingSearch) for attack in job.attacks]
    search = "random" if all(samples) and search in ("gradient", "swift") else search
    can_list = job.args.edit_table and not any(samples)
    adversary: Adversary
    try:
        if can_list and plan.method.search and window == 1 and search in ("gradient", "random"):
            try:
                (adversary := TableAdversary(search)).setup(job)
                return replace(plan, adversary=adversary)
            except (NoTable, NoGradients) as reason:
                plan = replace(plan, no_table=str(reason))
        (adversary := SearchAdversary(search, window)).setup(job)
    except NoGradients as error:
        if search not in ("gradient", "swift"):
            raise
        raise UsageError(f"{error}\nThe training search uses gradients; --train-search recipe needs none.") from None
    if plan.no_table and job.verbose:
        warn(f"This run edits strings at each step, which is slower than an edit table: {plan.no_table}.")
    return replace(plan, adversary=adversary)
