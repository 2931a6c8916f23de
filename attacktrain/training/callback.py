"""`AdversarialCallback`: attack rounds inside a `transformers.Trainer`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import TrainerCallback

from attacktrain.attacks import Attack
from attacktrain.data import DataOptions, Examples, load_examples
from attacktrain.data.objects import is_instance
from attacktrain.errors import UsageError, unknown_name
from attacktrain.models.loading import wrap
from attacktrain.models.processes import Processes
from attacktrain.profile import Profile
from attacktrain.recipes import as_attacks
from attacktrain.reporting import terminal
from attacktrain.seeds import derive_seed
from attacktrain.task_specs import spec_of, task_of_outputs
from attacktrain.tasks import get_task
from attacktrain.text import Content
from attacktrain.training.adversary import Adversary
from attacktrain.training.args import TrainingArgs, count_of

__all__ = ["AdversarialCallback"]

_SETTINGS = (
    *("num_clean_epochs", "attack_epoch_interval", "num_train_adv_examples", "train_search", "edit_share"),
    *("keep_worst", "label_guard", "query_budget_train", "precision"),
)
_CHECKED_ROWS = 8


class _WithSlots(torch.utils.data.Dataset):
    """The script's rows, and then one slot for each attacked row. An unfilled slot holds its clean row."""

    def __init__(self, clean: Any, tokenizer: Any) -> None:
        self.clean, self.tokenizer = clean, tokenizer
        self.rows: list[int] = []
        self.texts: dict[int, Content] = {}
        lengths, self.labels = set(), []
        for item in (clean[row] for row in range(len(clean))):
            label = item.get("labels", item.get("label"))
            if "input_ids" not in item or label is None:
                raise UsageError("Each row of the trainer's train_dataset needs `input_ids` and a `label`.")
            lengths.add(len(item["input_ids"]))
            self.labels.append(np.asarray(label).squeeze().tolist())
        # The script's own length limit and padding are not on record, but its rows show them.
        self.max_length, self._padding = max(4, *lengths), "max_length" if len(lengths) == 1 else False

    def __len__(self) -> int:
        return len(self.clean) + len(self.rows)

    def __getitem__(self, index: int) -> Any:
        if index < len(self.clean):
            return self.clean[index]
        row = self.rows[index - len(self.clean)]
        return self.with_text(row, self.texts[row]) if row in self.texts else self.clean[row]

    def with_text(self, row: int, text: Content) -> dict[str, Any]:
        item, fields = dict(self.clean[row]), (text,) if isinstance(text, str) else text
        encoded = self.tokenizer(*fields, truncation=True, max_length=self.max_length, padding=self._padding)
        for key in encoded.keys() & item.keys():
            item[key] = torch.tensor(encoded[key]) if torch.is_tensor(item[key]) else encoded[key]
        return item

    def tokenizes_to(self, row: int, text: Content) -> bool:
        ours, theirs = (np.asarray(item["input_ids"]) for item in (self.with_text(row, text), self.clean[row]))
        return np.array_equal(*(ids[ids != self.tokenizer.pad_token_id] for ids in (ours, theirs)))


class AdversarialCallback(TrainerCallback):
    """Before each epoch, attacks training rows on the present weights, and adds what it finds to the epoch.

    It lengthens `trainer.train_dataset` by one slot for each attacked row, so make it before `trainer.train()`.
    `texts` are the training rows' texts in their order, for a data set that no longer has them. `settings` are the
    fields of `TrainingArgs` that describe a round.
    """

    def __init__(
        self,
        trainer: Any,
        attack: Attack | str | Sequence[Attack | str] = "textfooler",
        *,
        texts: Any = None,
        text_columns: Sequence[str] | str | None = None,
        tokenizer: Any = None,
        **settings: Any,
    ) -> None:
        for name in sorted(settings.keys() - set(_SETTINGS)):
            raise unknown_name("setting", name, _SETTINGS)
        self.trainer = trainer
        self.args = args = TrainingArgs(random_seed=trainer.args.seed, **settings)
        tokenizer = tokenizer or trainer.processing_class or getattr(trainer.data_collator, "tokenizer", None)
        if tokenizer is None:
            raise UsageError("The trainer has no tokenizer. Pass tokenizer=.")
        if not hasattr(trainer.train_dataset, "__len__") or trainer.args.dataloader_persistent_workers:
            raise UsageError("Rows change between epochs: give a data set with a length, and no persistent workers.")
        if isinstance(trainer.train_dataset, _WithSlots):
            raise UsageError("This trainer already has an AdversarialCallback. Build a new trainer.")
        if spec_of(wrap(trainer.model, tokenizer).task).generative:
            raise UsageError("The callback is for classifiers and regressors. Use attacktrain.Trainer for this model.")
        self._dataset = dataset = _WithSlots(trainer.train_dataset, tokenizer)
        self._examples = examples = _texts_of(dataset, texts, text_columns)
        network = wrap(trainer.model, tokenizer, dataset.max_length)
        task = get_task(network.task or task_of_outputs(network.num_outputs))
        self._processes = Processes.join(network.device.type)
        attacks = as_attacks(attack, device=str(network.device))
        search, fields = args.train_search or "recipe", examples.text_columns
        self._adversary = Adversary(attacks, search, network, task, fields, args, self._processes, Profile())
        self._adversary.check(examples)
        self._slots = min(len(examples), count_of(args.num_train_adv_examples, len(examples)))
        self._round: int | None = None
        dataset.rows = self._chosen(0).row_ids.tolist()
        trainer.train_dataset = dataset

    @property
    def adversarial_texts(self) -> dict[int, Content]:
        """What the last round found, by row."""
        return dict(self._dataset.texts)

    def _chosen(self, number: int) -> Examples:
        return self._examples.sample(self._slots, derive_seed(self.args.random_seed, "slots", number))

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self.trainer.model is not self._adversary.network.module:
            raise UsageError(
                "The trainer built another model than the one to be attacked. Pass model=, not model_init=."
            )
        if state.num_train_epochs <= self.args.num_clean_epochs:
            terminal.warn("Every epoch is clean, so nothing adversarial is trained on. Lower num_clean_epochs.")
        self._round, self._dataset.texts = None, {}

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        since_clean = int((state.epoch or 0) + 1e-6) - self.args.num_clean_epochs
        number = since_clean // self.args.attack_epoch_interval
        if since_clean < 0 or number == self._round:
            return
        adversary, dataset, chosen = self._adversary, self._dataset, self._chosen(number)
        self._round, dataset.rows, dataset.texts = number, chosen.row_ids.tolist(), {}
        rows = [(row, text, dataset.labels[row]) for row, (text, _) in zip(dataset.rows, chosen)]
        adversary.begin("round", number)
        with terminal.progress(len(rows), "attacking", "row", self._processes.is_main and not args.disable_tqdm) as bar:
            for start in range(0, len(rows), adversary.chunk_size):
                for result in adversary.results(rows[start : start + adversary.chunk_size]):
                    if (text := adversary.text_to_train_on(result)) is not None:
                        dataset.texts[result.index] = text
                    bar.update()
        self.trainer.log({"attacked_rows": len(rows), "adversarial_examples": len(dataset.texts)})


def _texts_of(dataset: _WithSlots, texts: Any, columns: Any) -> Examples:
    clean = dataset.clean
    if texts is None:
        features = clean.features if is_instance(clean, "datasets", "Dataset") else {}
        worded = [name for name, kind in features.items() if "string" in str(getattr(kind, "dtype", ""))]
        if not worded:
            raise UsageError("The trainer's train_dataset has no column of texts. Pass them, in its order, as texts=.")
        texts = clean.select_columns(worded)
    elif isinstance(texts, list | tuple) and texts and isinstance(texts[0], list | tuple):
        texts = [(tuple(fields), 0) for fields in texts]  # Alone, a pair would be read as a text and its label.
    examples = load_examples(texts, DataOptions(text_columns=columns, labelled=False))
    checked = examples.sample(_CHECKED_ROWS)
    if len(examples.label_array) != len(clean) or not all(
        dataset.tokenizes_to(row, text) for row, (text, _) in zip(checked.row_ids.tolist(), checked)
    ):
        raise UsageError(
            f"The texts in {', '.join(examples.text_columns)} do not give the input_ids of the trainer's rows. Name "
            "the right ones with text_columns=, or pass what was tokenized, in the same order, as texts=."
        )
    return examples
