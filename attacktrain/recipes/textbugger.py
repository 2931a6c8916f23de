"""TextBugger, black-box form: J. Li, Ji, Du, Li and Wang (2018)."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import WordImportanceSearch
from attacktrain.attacks.transformations import (
    AnyOf,
    DeleteCharacter,
    Homoglyph,
    InsertSpace,
    NeighbourSwap,
    SwapCharacters,
)
from attacktrain.recipes.kit import Kit, from_use


def build(kit: Kit) -> Attack:
    return Attack(
        Untargeted(),
        [EditOnce(), kit.stopwords(), kit.sentence_similarity(from_use(0.809))],
        AnyOf(
            InsertSpace(),
            DeleteCharacter(inner=True),
            SwapCharacters(inner=True),
            Homoglyph(every=True),
            NeighbourSwap(kit.lexicon(), limit=5),
        ),
        WordImportanceSearch("delete", judge_last=True),
    )
