"""When a run folds disguised characters in its model's tokenizer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from attacktrain.attacks import Attack
from attacktrain.attacks.transformations.disguises import Disguise
from attacktrain.errors import UsageError
from attacktrain.models.folding import can_fold
from attacktrain.models.networks.huggingface import HuggingFaceNetwork
from attacktrain.models.networks.network import Network
from attacktrain.training.args import TrainingArgs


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
