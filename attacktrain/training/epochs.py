"""An epoch's optimizer steps: their batches, and the adversarial texts that go with them."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from attacktrain.attacks.runs import Row
from attacktrain.data import Examples
from attacktrain.reporting import terminal
from attacktrain.reporting.results import AttackResult
from attacktrain.seeds import derive_seed
from attacktrain.text import Content
from attacktrain.training.batches import AdversarialRows, Batch
from attacktrain.training.randomness import seed_globals
from attacktrain.training.run_folder import RunFolder
from attacktrain.training.state import RunState

if TYPE_CHECKING:
    from attacktrain.training.trainer import Trainer

Twins = list[Sequence[Content] | None]


class Epochs:
    def __init__(self, trainer: Trainer, state: RunState, folder: RunFolder, stoppable: Callable[[str], Any]) -> None:
        self.trainer, self.args, self.plan = trainer, trainer.args, trainer.plan
        self.state, self.folder, self.stoppable = state, folder, stoppable
        self.adversarial: AdversarialRows | None = None
        """The rows of the last round."""

    def is_adversarial(self, epoch: int) -> bool:
        return epoch > self.args.num_clean_epochs

    def slots_of_round(self, epoch: int) -> Examples:
        return self.trainer.train_dataset.sample(self.plan.slots, derive_seed(self.args.random_seed, "round", epoch))

    def _loader(self, epoch: int, adversarial: AdversarialRows | None) -> Iterable[Any]:
        seed_globals(self.args.random_seed, "loader", epoch)
        batch_size = self.args.per_device_train_batch_size * self.trainer.processes.count
        return self.trainer.get_train_dataloader(self.trainer.train_dataset, adversarial, batch_size)

    def count_steps(self) -> list[int]:
        """The optimizer steps of each epoch. They are known beforehand, since a failed attack leaves its clean row."""

        def steps(adversarial: AdversarialRows | None) -> int:
            loader: Any = self._loader(0, adversarial)
            batches = len(loader) if hasattr(loader, "__len__") else sum(1 for _ in loader)
            return math.ceil(batches / self.args.gradient_accumulation_steps)

        clean = steps(None)
        later = steps(AdversarialRows(self.slots_of_round(0))) if self.plan.in_rounds else clean
        return [later if self.is_adversarial(epoch) else clean for epoch in range(1, self.args.num_epochs + 1)]

    def run_round(self, between_chunks: Callable[[], None]) -> None:
        """Starts or finishes this epoch's attack round, if it has one."""
        state, adversary = self.state, self.plan.adversary
        since_clean = state.epoch - self.args.num_clean_epochs - 1
        if (
            adversary is None
            or not self.plan.in_rounds
            or since_clean < 0
            or since_clean % self.args.attack_epoch_interval
        ):
            return
        if self.adversarial is None or state.round_epoch != state.epoch:
            self.adversarial, state.round_epoch = AdversarialRows(self.slots_of_round(state.epoch)), state.epoch
        slots, done = self.adversarial.clean, len(self.adversarial.texts)
        self.trainer.processes.share(self.trainer.model.buffers())
        adversary.begin("round", state.epoch)
        with terminal.progress(
            len(slots), f"attacking for epoch {state.epoch}", "row", self.trainer.speaks, done
        ) as bar:
            for start in range(done, len(slots), adversary.chunk_size):
                chunk = slots[start : start + adversary.chunk_size]
                results = self._attack([(i, *row) for i, row in zip(chunk.row_ids.tolist(), chunk)], bar.update)
                self.adversarial.extend(self._record(results))
                between_chunks()

    def _attack(self, rows: list[Row], after_each: Callable[[], None] = lambda: None) -> list[AttackResult]:
        assert self.plan.adversary is not None
        results = []
        with self.stoppable("attack"):
            for result in self.plan.adversary.results(rows):
                results.append(result)
                after_each()
        return results

    def _record(self, results: list[AttackResult]) -> list[Content | None]:
        assert self.plan.adversary is not None
        texts = [self.plan.adversary.text_to_train_on(result) for result in results]
        filled = sum(text is not None for text in texts)
        self.state.attacked_rows += len(texts)
        self.state.adversarial_examples += filled
        self.state.add("filled_share", filled, len(texts))
        self.state.add("errored_rows", sum(result.status == "errored" for result in results), 1)
        self.folder.append(f"attack-train-{self.state.epoch}.jsonl", (result.to_dict() for result in results))
        return texts

    def _groups(self, epoch: int) -> Iterator[list[Batch]]:
        """The batches of each optimizer step. A loader that draws random numbers draws the same ones on every pass."""
        loader = iter(self._loader(epoch, self.adversarial if self.is_adversarial(epoch) else None))
        for number in count():
            seed_globals(self.args.random_seed, "batch", epoch, number)
            if not (group := [Batch.of(batch) for batch in islice(loader, self.args.gradient_accumulation_steps)]):
                return
            yield group

    def remaining_steps(self) -> Iterator[tuple[list[Batch], Twins]]:
        """Each step of this epoch that is still to do: its batches, and their twins where the run makes any."""
        state = self.state
        window = self.plan.window if self.is_adversarial(state.epoch) else None
        groups = islice(self._groups(state.epoch), state.steps_in_epoch, None)
        ahead: deque[list[Batch]] = deque()
        while group := ahead.popleft() if ahead else next(groups, None):
            if window and not state.twins:
                ahead.extend(islice(groups, window - 1))
                state.twins = self._attack_window([group, *ahead])
            yield group, state.twins.pop(0) if window else [None] * len(group)

    def _attack_window(self, groups: list[list[Batch]]) -> list[list[Any]]:
        adversary, position = self.plan.adversary, ("step", self.state.steps)
        assert adversary is not None
        rows = [row for group in groups for batch in group for row in zip(batch.texts, batch.labels)]
        draws = np.random.default_rng(derive_seed(self.args.random_seed, *position)).random(len(rows))
        chosen = np.flatnonzero(draws < self.plan.slots / len(self.trainer.train_dataset)).tolist()
        self.trainer.processes.share(self.trainer.model.buffers())
        with self.stoppable("attack"):
            adversary.begin(*position)
        found = dict(zip(chosen, self._record(self._attack([(i, *rows[i]) for i in chosen]))))
        twins = (text if found.get(i) is None else found[i] for i, (text, _) in enumerate(rows))
        return [[list(islice(twins, len(batch.texts))) for batch in group] for group in groups]
