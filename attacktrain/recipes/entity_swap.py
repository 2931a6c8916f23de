"""For taggers: each entity swapped for others of its type."""

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce
from attacktrain.attacks.entities import EntityEdits, SwapEntity
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import WordImportanceSearch
from attacktrain.errors import UsageError
from attacktrain.recipes.kit import Kit
from attacktrain.tags import word_spans


def build(kit: Kit) -> Attack:
    if (entities := kit.option("entities")) is None:
        raise UsageError(
            "`entity-swap` draws its entities from tagged data. Name it with --entities: the training set."
        )
    return Attack(
        Untargeted(),
        [EditOnce(), EntityEdits("entities", swaps=True)],
        SwapEntity(entities),
        WordImportanceSearch("random"),
        splitter=word_spans,
    )
