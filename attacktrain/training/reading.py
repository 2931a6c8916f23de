"""What a run undoes in a text before its model reads it: disguised characters, and slips."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from attacktrain.attacks import Attack
from attacktrain.attacks.transformations.disguises import Disguise
from attacktrain.data import Examples
from attacktrain.errors import UsageError
from attacktrain.models.folding import can_fold
from attacktrain.models.networks.huggingface import HuggingFaceNetwork
from attacktrain.models.networks.network import Network
from attacktrain.task_specs import spec_of
from attacktrain.text.spelling import SpellingRepair
from attacktrain.training.args import TrainingArgs

_REPAIRED = ("everyday", "disguise")
_MOST_ROWS = 200_000


def fold_if_asked(network: Network, args: TrainingArgs, attacks: Sequence[Attack]) -> None:
    """Gives the network a tokenizer that folds characters. That is the default where an attack disguises them."""
    disguises = any(isinstance(attack.transformation, Disguise) for attack in attacks)
    if not (disguises if args.fold_characters is None else args.fold_characters):
        return
    if not isinstance(network, HuggingFaceNetwork) or network.base.can_generate() or not can_fold(network.tokenizer):
        cause = f"Folding takes a Hugging Face model with a fast tokenizer that writes no text, unlike {network.name}."
        if args.fold_characters:
            raise UsageError(f"{cause} Leave out --fold-characters.")
        network.notes.append(f"{cause} It is trained on disguises without folding.")
        return
    network.read_as(replace(network.record, folds=True))


def repair_if_asked(network: Network, args: TrainingArgs, attacks: Sequence[Attack], rows: Examples) -> None:
    """Gives the network a spelling repair that knows the words of these rows. One that it came with stays."""
    record = network.record
    if args.repair_spelling is False:
        record.spelling = None
    elif record.spelling is None and (args.repair_spelling or any(attack.name in _REPAIRED for attack in attacks)):
        if record.prompt or spec_of(record.task).generative:
            if args.repair_spelling:
                raise UsageError(f"{network.name} writes text, and may copy its input. Leave out --repair-spelling.")
            return
        texts = (text if isinstance(text, str) else "\n".join(text) for text, _ in rows.sample(_MOST_ROWS))
        if (spelling := SpellingRepair(texts, _whole_words(network))).is_active:
            record.spelling = spelling
        else:
            network.notes.append("Spelling repair is off, since it knows only English and these rows are not.")


def _whole_words(network: Network) -> list[str]:
    """Those of a pretrained vocabulary. One that was made of the training rows has their rarest words too."""
    if not isinstance(network, HuggingFaceNetwork):
        return []
    words = {token.lstrip("Ġ▁") for token in network.tokenizer.get_vocab()}
    known = sorted(word for word in words if word.isascii() and word.isalpha())
    return [word for word, ids in zip(known, network.encoder.pieces(known)) if len(ids) == 1]


def costs_accuracy(drop: float, interval: Sequence[float]) -> bool:
    """Whether repair loses more than half a point on clean rows, and more than chance would."""
    return drop > 0.5 and interval[0] > 0
