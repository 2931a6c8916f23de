"""Back-translation: a text goes into another language and comes back in other words."""

from __future__ import annotations

from typing import Any

import regex

from attacktrain.engine import Request
from attacktrain.errors import UsageError
from attacktrain.models.helpers.translation import load_translator
from attacktrain.recipes.augmenters.augmenter import Augmenter
from attacktrain.text import Content, Text

__all__ = ["BackTranslation"]

# Translation models drop what follows the first sentence or two, so they get one at a time, of at most 60 words.
_SENTENCE = regex.compile(r"\S{1,200}(?:(?<![.!?。！？]|[.!?][\"'”’)])[^\S\n]+\S{1,200}){0,59}")


class BackTranslation(Augmenter):
    """Translates each sentence with `forward` and back with `backward`. Variant k is the k-th best way back.

    `pivot` and `language` go into a T5's instruction. A one-way model such as opus-mt-en-de needs neither.

    Args:
        forward: The model that translates away.
        backward: The model that translates back. By default the same.
        transformations_per_example: The most variants of each text.
        pivot: The language to go through, for a T5's instruction.
        language: The texts' own language, for a T5's instruction.
        device: cpu, cuda, cuda:N or mps. By default the fastest.
        random_seed: Seeds each text's draws.
    """

    def __init__(
        self,
        forward: str = "google/flan-t5-base",
        backward: str | None = None,
        transformations_per_example: int = 1,
        *,
        pivot: str = "German",
        language: str = "English",
        device: str | None = None,
        random_seed: int = 42,
    ) -> None:
        super().__init__([], (), 0, transformations_per_example, random_seed=random_seed, name="back-translation")
        self.forward, self.backward = load_translator(forward, device), load_translator(backward or forward, device)
        self._prompts = self.forward.prompt(language, pivot), self.backward.prompt(pivot, language)
        if self.forward is self.backward and not self._prompts[1]:
            raise UsageError(f"{forward} translates one way. Name the way back too: --translator FORWARD,BACKWARD.")

    async def variants(self, original: Text, seed: int) -> list[Content]:
        sentences = list(dict.fromkeys(found for field in original.fields for found in _SENTENCE.findall(field)))
        sentences = [sentence for sentence in sentences if regex.search(r"\p{L}", sentence)]
        weight = 2 + len(original.words) // max(1, len(sentences))
        there = await Request(self.forward, [(self._prompts[0] + sentence, 1) for sentence in sentences], weight)
        beams = self.transformations_per_example + 1  # One of them may be the text itself.
        back = await Request(self.backward, [(self._prompts[1] + best, beams) for (best,) in there], weight)
        ways_back = dict(zip(sentences, back))

        def rewritten(field: str, rank: int) -> str:
            def sentence(match: regex.Match[str]) -> str:
                way_back = ways_back[match[0]][rank].strip() if match[0] in ways_back else ""
                return way_back or match[0]

            return _SENTENCE.sub(sentence, field)

        ranked = dict.fromkeys(tuple(rewritten(field, rank) for field in original.fields) for rank in range(beams))
        changed = [fields for fields in ranked if fields != original.fields][: self.transformations_per_example]
        return [fields[0] if isinstance(original.content, str) else fields for fields in changed]

    def provenance(self) -> dict[str, Any]:
        named = {"recipe": self.name, "forward": self.forward.name, "backward": self.backward.name}
        return named | {"prompt": self._prompts[0].strip(": ") or None, "seed": self.random_seed}
