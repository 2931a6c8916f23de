"""What the senders of spam, abuse and prompt injections do to a message that must stay readable."""

from attacktrain.attacks import Attack
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import DisguiseSearch
from attacktrain.attacks.transformations.disguises import KINDS, Disguises
from attacktrain.recipes.kit import Kit
from attacktrain.text.words import WithMargins, split_words


def build(kit: Kit) -> Attack:
    kinds = [name.strip().lower() for name in kit.option("perturbation", ",".join(KINDS)).split(",")]
    splitter = WithMargins(kit.option("splitter", split_words))
    return Attack(Untargeted(), [], Disguises.named(kinds), DisguiseSearch(), splitter=splitter)
