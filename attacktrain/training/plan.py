"""What a run's settings mean for each epoch: which method, and when and how rows are attacked."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from attacktrain.errors import NoGradients, UsageError
from attacktrain.recipes import build_attack
from attacktrain.reporting.terminal import warn
from attacktrain.training.adversary import Adversary
from attacktrain.training.args import count_of
from attacktrain.training.methods import build_method
from attacktrain.training.methods.base import Method

if TYPE_CHECKING:
    from attacktrain.training.trainer import Trainer


@dataclass(frozen=True)
class Plan:
    method: Method
    adversary: Adversary | None
    window: int | None
    """The steps whose rows are attacked together; None when rows are attacked in rounds, between epochs."""
    slots: int
    """Rows attacked in each epoch."""

    @property
    def in_rounds(self) -> bool:
        return self.adversary is not None and self.window is None

    def describe(self, attacked: bool) -> dict[str, Any]:
        """A model from a clean epoch has not been `attacked`, whatever the run did later."""
        adversary = self.adversary
        return {
            "method": self.method.spec(),
            "train_search": adversary and adversary.search,
            "attack_every": self.window,
            "trained_against": [run.attack.provenance() for run in adversary.runs] if adversary and attacked else [],
        }


def make_plan(trainer: Trainer) -> Plan:
    args, attacks, rows = trainer.args, trainer.attacks, trainer.train_dataset
    method = args.method or ("consistency" if attacks and args.attack_epoch_interval == 1 else "plain")
    method = build_method(method) if isinstance(method, str) else method
    if not isinstance(method, Method):
        raise UsageError(f"A method is a name or a Method, not {type(method).__name__}.")
    if method.search and args.attack_epoch_interval > 1:
        raise UsageError(f"The method `{method.name}` attacks at every step. Leave out --attack-epoch-interval.")
    if not attacks and method.search == "random":
        attacks = [build_attack("synonyms")]
    if method.perturbs_embeddings or (method.search and not attacks):
        _ = trainer.network.embedding
    if (attacks or method.search or method.perturbs_embeddings) and args.num_clean_epochs >= args.num_epochs:
        warn(f"All {args.num_epochs} epochs are clean, so nothing adversarial is trained on. Lower --num-clean-epochs.")
    if not attacks:
        for name in ("attack_every", "train_search", "query_budget_train", "keep_worst"):
            if getattr(args, name):
                raise UsageError(
                    f"--{name.replace('_', '-')} needs a recipe to attack with. Choose one, or leave it out."
                )
        return Plan(method, None, None, 0)
    search = args.train_search or method.search or "recipe"
    try:
        adversary = Adversary(
            attacks, search, trainer.network, trainer.task, rows.text_columns, args, trainer.processes, trainer.profile
        )
        adversary.check(rows)
    except NoGradients as error:
        if search not in ("gradient", "swift"):
            raise
        raise UsageError(f"{error}\nThe training search uses gradients; --train-search recipe needs none.") from None
    window = args.attack_every or (1 if method.search else None)
    return Plan(method, adversary, window, min(len(rows), count_of(args.num_train_adv_examples, len(rows))))
