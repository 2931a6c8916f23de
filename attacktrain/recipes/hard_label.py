"""For a victim that returns only a label: random neighbours until the label changes, then as few as keep it so."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce, SamePartOfSpeech
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import HardLabelSearch
from attacktrain.attacks.transformations import NeighbourSwap
from attacktrain.recipes.kit import Kit


def build(kit: Kit) -> Attack:
    return Attack(
        Untargeted(),
        [EditOnce(), kit.stopwords(), kit.frozen_premise(), *kit.word_similarity(0.5), SamePartOfSpeech()],
        NeighbourSwap(kit.lexicon(), limit=50),
        HardLabelSearch(rounds=40, draws=16),
    )
