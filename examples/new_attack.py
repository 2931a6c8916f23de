"""A new transformation and a new search, batched across examples: python examples/new_attack.py [MODEL]."""

import sys

from attacktrain import Attack, AttackArgs, Attacker
from attacktrain.attacks import Search, WordSwap
from attacktrain.attacks.constraints import EditOnce, MaxWordsChanged, Stopwords
from attacktrain.attacks.goals import Untargeted


class Stretch(WordSwap):
    """Says one vowel three times, as in "so gooood"."""

    def replacements(self, word, rng):
        return [word[:i] + 2 * letter + word[i:] for i, letter in enumerate(word) if letter in "aeiou"]


class LeftToRight(Search):
    """Visits the words in reading order, and keeps each edit that helps."""

    async def search(self, first, probe):
        current = first
        for slot in probe.editable(first.text):
            scored = await probe.score(await probe.candidates(current.text, slot))
            current = max([current, *scored], key=lambda entry: (entry.succeeded, entry.score))
            if current.succeeded:
                break
        return current


attack = Attack(Untargeted(), [EditOnce(), Stopwords(), MaxWordsChanged(3)], Stretch(), LeftToRight(), name="stretch")

if __name__ == "__main__":
    model = sys.argv[1] if len(sys.argv) > 1 else "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    Attacker(attack, "demo", AttackArgs(num_examples=20), model=model).attack_dataset()
