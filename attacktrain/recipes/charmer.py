"""Charmer: Abad Rocamora, Wu, Liu, Chrysos and Cevher (2024)."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import MaxEditDistance
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import CharmerSearch
from attacktrain.attacks.transformations import AnyCharacter
from attacktrain.recipes.kit import Kit
from attacktrain.text.words import split_words_and_marks


def build(kit: Kit) -> Attack:
    edits = kit.option("max_edits", 5)
    return Attack(
        Untargeted(), [MaxEditDistance(edits)], AnyCharacter(), CharmerSearch(edits), splitter=split_words_and_marks
    )
