"""`TableAdversary`: edits from the edit table, chosen by the training pass's own gradient and spliced as ids."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from attacktrain.attacks import Attack
from attacktrain.attacks.fit import FitScorer, load_fit_scorer
from attacktrain.cache import cache_folder, trim_tables
from attacktrain.models.batching import evaluating
from attacktrain.models.networks.network import to_device, weight_of
from attacktrain.models.tokens.token_edits import TokenEditor, splice
from attacktrain.reporting import terminal
from attacktrain.reporting.results import AttackResult
from attacktrain.seeds import derive_seed
from attacktrain.text import Content, Text
from attacktrain.training.adversaries.base import Adversary, Supervisor, rows_attacked, training_attacks
from attacktrain.training.adversaries.choosing import EditBatch, token_growth
from attacktrain.training.adversaries.edit_table import Edit, EditTable, Entry, Group, Header, NoTable
from attacktrain.training.adversaries.search import unverified_result
from attacktrain.training.batches import Batch, EncodedTexts, text_lengths
from attacktrain.training.job import Job
from attacktrain.training.metrics import StepMetrics

_CHECKED_ROWS = 16
_WIDTH_MULTIPLE = 8
_TYPICAL_POSITIONS = 32


def uniform(keys: np.ndarray, *position: object) -> np.ndarray:
    """A number in (0, 1) for each key, which depends on nothing else in its batch (SplitMix64)."""
    mixed = keys.astype(np.uint64) + np.uint64(derive_seed(*position) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return ((mixed >> np.uint64(40)) + 0.5) / 2**24


class SplicedTexts(EncodedTexts):
    """Adversarial rows as ids. Their strings are made, and the device read, only if someone asks for them."""

    def __init__(self, rows: list[tuple[EditTable, Content, Entry]], chosen: torch.Tensor, none: int) -> None:
        self._rows, self._chosen, self.edited = rows, chosen, (chosen < none).any(1)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        return self._contents[index]

    @cached_property
    def _contents(self) -> list[Content]:
        return [text.content for text in self.texts()]

    def texts(self) -> list[Text]:
        found, first = [], 0
        for (source, content, entry), chosen in zip(self._rows, self._chosen.tolist()):
            edits, words = entry.edits, entry.words()
            made = sorted(number - first for number in chosen if number < first + len(edits))
            found.append(source.text(content).edit([(int(edits[at, Edit.SLOT]), words[at]) for at in made]))
            first += len(edits)
        return found


class TableAdversary(Adversary):
    """Edits up to `edit_share` of each row's words at every step, and asks the model nothing.

    Args:
        search: "gradient" takes the edits that should raise the loss most, and "random" takes any.
    """

    rows_to_learn_from = 8000
    drawn_shares: ClassVar = {Group.SLIP: 0.2, Group.STYLE: 0.05, Group.ASIDE: 0.1}
    """The share of words, or margins, that get an edit of each group at random. A gradient predicts these badly."""
    trims = True
    """Whether to cut the padding off a batch on a CPU, where reading a length costs nothing."""

    def __init__(self, search: str = "gradient") -> None:
        self.name, self.needs_gradients = search, search == "gradient"
        self.epoch = 0
        self._built = False

    def setup(self, job: Job) -> None:
        """Raises `NoTable` unless a sample of rows splices to the tokenizer's own ids."""
        super().setup(job)
        rows, network = job.train, job.network
        if not job.task.takes_ids or network.pads_left:
            raise NoTable("this model's inputs are more than a text's ids, padded on the right")
        if network.record.windows:
            raise NoTable("an edit moves the windows that a filter reads")
        longest, label = rows[int(text_lengths(rows).argmax())]
        self.editor = TokenEditor(network, len(rows.text_columns), longest if isinstance(longest, str) else longest[0])
        # A module whose output depends on its padding gets no more of it than it must.
        self._width_multiple = 1 if network.padding_sensitive else _WIDTH_MULTIPLE
        self.tables = [self._table(attack) for attack in training_attacks(job)]
        sample, labels = map(list, zip((longest, label), *rows.sample(_CHECKED_ROWS - 1)))
        self._cache_names = [self._check(table, sample, labels) for table in self.tables]
        if self.needs_gradients:
            self._time_first = self._is_time_first()
            # Take the gradient after the layer norm. Before it, the gradient is orthogonal to the old word's
            # embedding, and so does not show what removing that word costs.
            blocks = (
                part for part in network.module.modules() if getattr(part, "word_embeddings", None) is network.embedding
            )
            self._embedding_block: Any = next((part for part in blocks if hasattr(part, "position_embeddings")), None)
            norm = getattr(self._embedding_block, "LayerNorm", None)
            if isinstance(norm, nn.LayerNorm) and not self._time_first:
                self.gradient_layer = norm if norm.normalized_shape == weight_of(network.embedding).shape[1:] else None

    @torch.no_grad()
    def _embedded(self, ids: torch.Tensor) -> torch.Tensor:
        """Tokens as they are where the gradient is taken, at a typical position."""
        vectors = weight_of(self.job.network.embedding)[ids]
        if self.gradient_layer is None:
            return vectors
        vectors = vectors + self._embedding_block.position_embeddings.weight[2:_TYPICAL_POSITIONS].mean(0)
        if types := getattr(self._embedding_block, "token_type_embeddings", None):
            vectors = vectors + types.weight[0]
        return self.gradient_layer.forward(vectors)

    def _table(self, attack: Attack) -> EditTable:
        args = self.job.args
        kept = [part for part in attack.constraints if args.judge_every_edit or not part.replaceable_by_fit]
        scorer = load_fit_scorer(str(self.job.network.device)) if len(kept) < len(attack.constraints) else None
        return EditTable(replace(attack, constraints=kept), self.job.train, self.editor, scorer)

    def _check(self, table: EditTable, sample: list[Content], labels: list[Any]) -> str | None:
        """Checks splicing against the tokenizer, and gives the table's name in the cache."""
        entries, network = table.make(sample, labels), self.job.network
        edits = EditBatch(entries, np.full(len(sample), 1 << 20), network.device)
        gains = to_device(uniform(np.arange(len(edits.rows))).astype(np.float32), network.device)
        made = self._spliced(
            [(table, *row) for row in zip(sample, entries)], network.tokenize(sample), edits, gains, trims=True
        )
        expected = network.tokenize(list(made))
        if any(not torch.equal(made.inputs[name], values) for name, values in expected.items()):
            raise NoTable("its tokenizer gives an edited text other ids than splicing does")
        return table.cache_name(entries)

    def _is_time_first(self) -> bool:
        network, seen = self.job.network, list[torch.Size]()
        inputs = network.tokenize(["a short text that is longer than its batch"] * 2)
        with (
            evaluating(network.module),
            network.embedding.register_forward_pre_hook(lambda _, a: seen.append(a[0].shape)),
        ):
            network.logits(inputs)
        if not seen or 2 not in seen[0][:2]:
            raise NoTable("its embedding layer does not get the batch's ids as they are")
        return seen[0][0] != 2

    def provenance(self) -> list[dict[str, Any]]:
        records = []
        for table in self.tables:
            record = table.attack.provenance()
            if table.scorer:
                record = record | {"fit_score": table.scorer.fit_score, "doubtful_share": self.job.args.doubtful_share}
            records.append(record)
        return records

    def describe(self) -> dict[str, Any]:
        left_out = {type(p).__name__ for a in self.job.attacks for p in a.constraints if p.replaceable_by_fit}
        about = {
            "edits": sum(table.num_edits for table in self.tables),
            "cached": not self._built,
            "replaced_by_fit": [] if self.job.args.judge_every_edit else sorted(left_out),
        }
        return super().describe() | {"edit_table": about}

    def prepare(self, supervisor: Supervisor) -> None:
        """Builds the tables now, so that their helper models and the optimizer are never in memory together."""
        for table, name in zip(self.tables, self._cache_names):
            if not table.is_random and not table.is_open:
                with supervisor.attacking():
                    self._open_table(table, name)
        for table in self.tables:
            for part in (table.scorer, *table.attack.parts()):
                if isinstance(part, FitScorer):
                    part.release()

    def begin_epoch(self, epoch: int, supervisor: Supervisor) -> None:
        """A table with random edits is made afresh for each epoch."""
        self.epoch = epoch
        for table, name in zip(self.tables, self._cache_names):
            table.seed = derive_seed(self.job.args.random_seed, "edits", epoch)
            if table.is_random or not table.is_open:
                with supervisor.attacking():
                    self._open_table(table, name)

    def _open_table(self, table: EditTable, name: str | None) -> None:
        job, folder = self.job, cache_folder()
        path = folder / "edit-tables" / f"{name}.arrow" if name and folder else None
        if path is None or not table.open(path):
            self._built = True
            with terminal.progress(
                len(job.train), f"listing the edits of {table.attack.name}", "row", job.verbose
            ) as bar:
                with suppress(OSError):  # A cache that is full, or deleted meanwhile, is no reason to stop.
                    if path:
                        table.build(path, job.processes.rank, job.processes.count, bar.update)
                if path is None or not table.open(path):
                    table.build_unnamed(bar.update)
        if path:
            trim_tables(path.parent, path)

    def perturb(self, batch: Batch, gradient: Callable[[], torch.Tensor]) -> Sequence[Content]:
        job, network, keys = self.job, self.job.network, self.keys(batch)
        here = (job.args.random_seed, self.epoch)
        sources = [self.tables[int(draw * len(self.tables))] for draw in uniform(keys, *here, "recipe")]
        entries = [table.entry(at, text) for table, at, text in zip(sources, self.positions(batch), batch.texts)]
        rows = list(zip(sources, batch.texts, entries))
        self._attacked = uniform(keys, *here, "attacked") < rows_attacked(job) / len(job.train)
        counts = np.ceil(job.args.edit_share * np.array([entry.header[Header.NUM_WORDS] for entry in entries]))
        drawn = [self._drawn(entry, key) for entry, key in zip(entries, keys)]
        counts += [len(set(entry.edits[marks, Edit.WORD])) for entry, marks in zip(entries, drawn)]
        edits = EditBatch(entries, np.where(self._attacked, counts, 0), network.device)
        inputs = job.task.inputs(network, batch.texts)
        marks = np.concatenate(drawn)
        if self.needs_gradients:
            ids, found = inputs["input_ids"], gradient()
            if self._time_first:
                found = found.transpose(0, 1)
            found = torch.nn.functional.pad(found, (0, 0, 0, ids.shape[1] - found.shape[1]))
            by_row = [job.task.spec.has_classes and source.makes_typos for source in sources]
            gains = drawn_gains = edits.gains(edits.summed_over_rows(found, by_row), ids, self._embedded)
            if job.task.spec.has_classes and marks.any():
                drawn_gains = edits.gains(edits.summed_over_rows(found, [True] * len(rows)), ids, self._embedded)
        else:
            numbers = np.arange(len(edits.rows)) - np.searchsorted(edits.rows, edits.rows)
            draws = uniform(keys[edits.rows] + numbers.astype(np.uint64), *here)
            gains = drawn_gains = to_device(draws.astype(np.float32), network.device)
        takes_doubtful = uniform(keys, *here, "doubtful") < (job.args.doubtful_share or 0)
        groups = edits.edits[:-1, Edit.GROUP]
        usable = (groups == Group.FITTING) | ((groups == Group.DOUBTFUL) & takes_doubtful[edits.rows])
        gains = gains * to_device(usable, network.device)
        if marks.any():
            gains = torch.where(to_device(marks, network.device), edits.with_priority(drawn_gains), gains)
        return self._spliced(rows, inputs, edits, gains, self.trims and network.device.type == "cpu")

    def _drawn(self, entry: Entry, key: np.uint64) -> np.ndarray:
        """Marks the edits of the words drawn by `drawn_shares`. Each such word then gets its most harmful one."""
        edits = entry.edits
        if not len(edits) or edits[:, Edit.GROUP].max() < Group.SLIP:
            return np.zeros(len(edits), bool)
        rng = np.random.default_rng([int(key), self.job.args.random_seed % 2**32, self.epoch])
        shares = np.array([self.drawn_shares.get(group, 0) for group in Group])
        return (rng.random((len(edits), len(shares))) < shares)[edits[:, Edit.WORD], edits[:, Edit.GROUP]]

    def _spliced(
        self,
        rows: list[tuple[EditTable, Content, Entry]],
        inputs: dict[str, torch.Tensor],
        edits: EditBatch,
        gains: torch.Tensor,
        trims: bool,
    ) -> SplicedTexts:
        chosen, lengths, editor = edits.choose(gains), edits.headers[:, Header.LENGTH], self.editor
        spans = edits.spans(chosen)
        if trims:
            width = int((lengths + token_growth(spans).sum(1)).max())
        else:
            width = edits.longest + -edits.longest % self._width_multiple
        made = SplicedTexts(rows, chosen, len(gains))
        made.inputs = splice(
            inputs, lengths, spans, edits.pieces, editor.fixed_width or min(width, editor.limit), editor
        )
        return made

    def note(self, batch: Batch, edited: Batch, metrics: StepMetrics) -> None:
        made, attacked = edited.texts, self._attacked.nonzero()[0]
        assert isinstance(made, SplicedTexts)
        metrics.values.append(("filled_share", made.edited.sum(), len(attacked)))

        def results() -> list[AttackResult]:
            rows = list(zip(self.source_rows(batch), made.texts(), batch.labels))
            return [unverified_result(rows[at][0], self.name, *rows[at][1:]) for at in attacked]

        metrics.rows.append(results)
