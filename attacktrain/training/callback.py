"""`AdversarialCallback`: attack rounds inside a `transformers.Trainer`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from transformers import TrainerCallback

from attacktrain.attacks import Attack
from attacktrain.data import DataOptions, Examples, load_examples
from attacktrain.errors import UsageError, unknown_name
from attacktrain.filters.choosing import choose_measure
from attacktrain.imports import is_instance
from attacktrain.models.processes import Processes
from attacktrain.models.store.loading import wrap
from attacktrain.profile import Profile
from attacktrain.recipes import as_attacks
from attacktrain.reporting import terminal
from attacktrain.task_specs import spec_of, task_of_outputs
from attacktrain.tasks import get_task
from attacktrain.text import Content
from attacktrain.training.adversaries.base import Supervisor, rows_attacked
from attacktrain.training.adversaries.search import SearchAdversary
from attacktrain.training.args import TrainingArgs
from attacktrain.training.job import Job
from attacktrain.training.methods.simple import Plain
from attacktrain.training.reading import fold_if_asked, repair_if_asked

__all__ = ["AdversarialCallback"]

_SETTINGS = (
    *("num_clean_epochs", "attack_epoch_interval", "num_train_adv_examples", "train_search", "edit_share"),
    *("keep_worst", "label_guard", "query_budget_train", "precision"),
    *("fold_characters", "repair_spelling", "window", "positive_class", "false_positive_rate"),
)
_CHECKED_ROWS = 8


class _WithAttacked(torch.utils.data.Dataset):
    """The script's rows, and then one more for each attacked row: its clean row, where the attack failed."""

    def __init__(self, clean: Any, tokenizer: Any) -> None:
        self.clean, self.tokenizer = clean, tokenizer
        self.rows: list[int] = []
        self.texts: dict[int, Content] = {}
        self.retokenized: Examples | None = None
        """The clean texts, if `tokenizer` is no longer the one that gave the rows their ids."""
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
        row = index if index < len(self.clean) else self.rows[index - len(self.clean)]
        if index >= len(self.clean) and row in self.texts:
            return self.with_text(row, self.texts[row])
        if self.retokenized is None:
            return self.clean[row]
        fields = tuple(array[row].as_py() or "" for array in self.retokenized.text_arrays)
        return self.with_text(row, fields)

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

    The model's record goes into its config, and so into each checkpoint. Folding replaces the trainer's tokenizer.
    It lengthens `trainer.train_dataset` by one row for each attacked row, so make it before `trainer.train()`.
    `texts` are the training rows' texts in their order, for a data set that no longer has them. `settings` are the
    fields of `TrainingArgs` that describe a round.

    Args:
        trainer: A `transformers.Trainer` that has not begun.
        attack: An `Attack`, a recipe's name, or a list of them.
        texts: The training rows' texts in their order, for a data set that no longer has them.
        text_columns: The columns that were tokenized.
        tokenizer: For a trainer that has none.
        **settings: The fields of `TrainingArgs` that describe a round.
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
        self.trainer, self._has_attacked = trainer, False
        self.args = args = TrainingArgs(random_seed=trainer.args.seed, **settings)
        tokenizer = tokenizer or trainer.processing_class or getattr(trainer.data_collator, "tokenizer", None)
        if tokenizer is None:
            raise UsageError("The trainer has no tokenizer. Pass tokenizer=.")
        if not hasattr(trainer.train_dataset, "__len__") or trainer.args.dataloader_persistent_workers:
            raise UsageError("Rows change between epochs: give a data set with a length, and no persistent workers.")
        if isinstance(trainer.train_dataset, _WithAttacked):
            raise UsageError("This trainer already has an AdversarialCallback. Build a new trainer.")
        self._saved = saved = wrap(trainer.model, tokenizer)  # As it will be served, with its own length limit.
        if trainer.model.can_generate() or spec_of(saved.task).has_lists:
            raise UsageError("The callback is for classifiers and regressors. Use attacktrain.Trainer for this model.")
        self._dataset = dataset = _WithAttacked(trainer.train_dataset, tokenizer)
        examples = _texts_of(dataset, texts, text_columns)
        processes, attacks = Processes.join(saved.device.type), as_attacks(attack, device=str(saved.device))
        fold_if_asked(saved, args, attacks)
        task = get_task(saved.task or task_of_outputs(saved.num_outputs))
        self._measure = measure = choose_measure(args, [saved], attacks).bind(task, saved)
        rows = _with_labels(examples, dataset.labels)
        self._validation = self._validation_rows(tokenizer, text_columns) if measure.sets_a_threshold else None
        # The Trainer's own passes read a text whole and as it is spelt. These are for the model once it is saved.
        repair_if_asked(saved, args, attacks, rows)
        if self._validation:
            measure.prepare(saved, rows, self._validation, args.window or 0)
        self._adversary = SearchAdversary(args.train_search or "recipe")
        job = Job(
            args=args,
            network=wrap(trainer.model, saved.tokenizer, dataset.max_length),
            task=task,
            measure=measure,
            train=rows,
            validation=self._validation or rows,
            test=None,
            attacks=[measure.for_training(recipe, rows) for recipe in attacks],
            eval_attack=None,
            processes=processes,
            profile=Profile(),
            verbose=processes.is_main and not trainer.args.disable_tqdm,
        )
        if self._validation:
            for warning in job.checked_by_measure():
                terminal.warn(warning)
        self._adversary.setup(job)
        if saved.tokenizer is not tokenizer:
            dataset.tokenizer, dataset.retokenized = saved.tokenizer, examples
            trainer.processing_class = saved.tokenizer
        dataset.rows = rows.row_ids[: rows_attacked(self._adversary.job)].tolist()
        trainer.train_dataset = dataset

    def _validation_rows(self, tokenizer: Any, text_columns: Sequence[str] | str | None) -> Examples:
        held_out = self.trainer.eval_dataset
        if not (is_instance(held_out, "datasets", "Dataset") and _worded_columns(held_out)):
            raise UsageError(
                "Training moves a filter's scores, so its threshold is set anew on the trainer's eval_dataset. Give a "
                'datasets.Dataset that has its texts, or pass positive_class="none" to drop the threshold.'
            )
        rows = _WithAttacked(held_out, tokenizer)
        return _with_labels(_texts_of(rows, None, text_columns), rows.labels)

    @property
    def adversarial_texts(self) -> dict[int, Content]:
        """What the last round found, by row."""
        return dict(self._dataset.texts)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self.trainer.model is not self._adversary.job.network.module:
            raise UsageError(
                "The trainer built another model than the one to be attacked. Pass model=, not model_init=."
            )
        if state.num_train_epochs <= self.args.clean_epochs:
            terminal.warn("Every epoch is clean, so nothing adversarial is trained on. Lower num_clean_epochs.")
        self._adversary.round, self._dataset.texts = None, {}

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if control.should_save or control.should_evaluate:
            self._attach_record()

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.on_step_end(args, state, control)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._attach_record()

    def _attach_record(self) -> None:
        """For the present weights, which the trainer is about to save."""
        network, adversary = self._saved, self._adversary
        network.record = self._measure.calibrate(network, adversary.job.validation)
        against = adversary.provenance() if self._has_attacked else []
        network.record.note_training({"method": Plain.name, "trained_against": against})
        network.attach_record()

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        epoch, before = int((state.epoch or 0) + 1e-6) + 1, self._adversary.round
        if epoch <= self.args.clean_epochs:
            return
        found, dataset = self._adversary.begin_epoch(epoch, Supervisor()), self._dataset
        if found is not None and found is not before:
            dataset.rows = found.clean.row_ids.tolist()
            dataset.texts = {dataset.rows[at]: found[at][0] for at in np.flatnonzero(found.found).tolist()}
            self._has_attacked |= bool(dataset.texts)
            self.trainer.log({"attacked_rows": len(found), "adversarial_examples": len(dataset.texts)})


def _with_labels(examples: Examples, labels: list[Any]) -> Examples:
    return replace(examples, label_array=pa.array(labels))


def _worded_columns(rows: Any) -> list[str]:
    features = rows.features if is_instance(rows, "datasets", "Dataset") else {}
    return [name for name, kind in features.items() if "string" in str(getattr(kind, "dtype", ""))]


def _texts_of(dataset: _WithAttacked, texts: Any, columns: Any) -> Examples:
    clean = dataset.clean
    if texts is None:
        if not (worded := _worded_columns(clean)):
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
