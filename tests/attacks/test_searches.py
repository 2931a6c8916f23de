import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from stubs import WeightedWords, attack_rows, words_of
from torch import nn

from attacktrain import UsageError, build_attack, load_victim
from attacktrain.attacks import Attack, ModelConstraint, Search, searches
from attacktrain.attacks.constraints import EditOnce, MaxWordsChanged
from attacktrain.attacks.goals import InputReduction, Targeted, Untargeted
from attacktrain.attacks.transformations import DeleteWord, NeighbourSwap
from attacktrain.models import FunctionVictim
from attacktrain.text.lexicon import Lexicon

TABLE = {"good": ["fine", "okay", "nice"], "film": ["movie", "flick", "show"], "cast": ["crew", "team", "troupe"]}
WEIGHTS = {"good": 3, "fine": 2, "okay": 0, "nice": 4, "film": 2, "movie": 1, "flick": 3, "show": -1}
WEIGHTS |= {"cast": 1, "crew": -2, "team": 0, "troupe": 2, "story": 2.5}
FRAME = "it is a {} {} with a {} and a story to tell"
TEXT = FRAME.format(*TABLE)
SWAP = NeighbourSwap(Lexicon.from_mapping(TABLE))
SEARCHES = {
    **{
        ranking: searches.WordImportanceSearch(ranking)
        for ranking in ("delete", "unk", "weighted-saliency", "gradient", "random")
    },
    "delete-judge-last": searches.WordImportanceSearch(judge_last=True),
    "greedy": searches.GreedySearch(),
    "beam": searches.BeamSearch(),
    "beam-judge-last": searches.BeamSearch(judge_last=True),
    "genetic": searches.GeneticSearch(),
    "improved-genetic": searches.ImprovedGeneticSearch(),
    "swarm": searches.ParticleSwarm(),
    "leap": searches.LeapSearch(),
    "evolution": searches.DifferentialEvolution(),
    "hard-label": searches.HardLabelSearch(),
    "exhaustive": searches.ExhaustiveSearch(),
    "gradient-search": searches.GradientSearch(),
}
every_search = pytest.mark.parametrize("search", SEARCHES.values(), ids=SEARCHES)


class Linear(nn.Module):
    """WEIGHTS as a module, for the searches that need gradients. Remembers the texts that it scored."""

    def __init__(self, bias=0.0):
        super().__init__()
        self.bias, self.scored = bias, set()
        self.embedding = nn.Embedding.from_pretrained(torch.tensor([[0.0], [0.0], *([w] for w in WEIGHTS.values())]))

    def forward(self, ids):
        if not torch.is_grad_enabled():
            self.scored.update(tuple(filter(None, row)) for row in ids.tolist())
        total = self.embedding(ids).sum(1) + self.bias
        return torch.cat([torch.zeros_like(total), total], 1)


def tokenize(texts):
    ids = {word: number for number, word in enumerate(WEIGHTS, 2)}
    rows = [[ids.get(word, 1) for word in words_of(text)] for text in texts]
    return [row + [0] * (max(1, *map(len, rows)) - len(row)) for row in rows]


def attack_with(search, *constraints, transformation=SWAP):
    return Attack(Untargeted(), [EditOnce(), *constraints], transformation, search)


def test_every_search_is_tested():
    of_characters = {"CharmerSearch", "DisguiseSearch"}  # They make their own edits; see test_disguise.py.
    assert {type(search).__name__ for search in SEARCHES.values()} == set(searches.__all__) - of_characters


@every_search
def test_a_search_finds_the_only_success_among_64_texts(search):
    texts = [FRAME.format(*words) for words in itertools.product(*([old, *new] for old, new in TABLE.items()))]
    (only,) = [text for text in texts if sum(WEIGHTS.get(word, 0) for word in text.split()) < 0]
    (result,) = attack_rows(attack_with(search), load_victim(Linear(), tokenize), [(TEXT, 1)])
    assert (result.status, result.perturbed) == ("succeeded", only)


@every_search
@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(budget=st.integers(1, 400), seed=st.integers(0, 99), bias=st.sampled_from([-4.0, 0.0, 50.0]))
def test_a_search_stays_within_any_budget(search, budget, seed, bias):
    model = Linear(bias)
    victim = load_victim(model, tokenize)
    attack_rows(attack_with(search), victim, [(TEXT, 1)], query_budget=1)  # Its checks of the model are no queries.
    for limit in {1 + budget % 12, budget}:
        model.scored.clear()
        (result,) = attack_rows(attack_with(search), victim, [(TEXT, 1)], seed=seed, query_budget=limit)
        assert result.status in ("succeeded", "failed")
        assert len(model.scored) <= result.queries <= limit
        assert result.stop_reason != "query_budget" or result.queries == limit


@every_search
def test_a_search_keeps_the_cap_on_words(search):
    attack = attack_with(search, MaxWordsChanged(max_count=2))
    (result,) = attack_rows(attack, load_victim(Linear(), tokenize), [(TEXT, 1)], query_budget=1500)
    assert result.status == "failed"
    assert sum(old != new for old, new in zip(TEXT.split(), result.perturbed.split())) == 2


@pytest.mark.parametrize("name", ["random", "genetic", "improved-genetic", "swarm", "leap", "evolution", "hard-label"])
def test_a_random_search_depends_on_its_seed_and_row_but_not_on_its_batch_mates(name):
    attack, rows = attack_with(SEARCHES[name]), [(TEXT, 1), ("a good cast", 1), (TEXT, 1)]
    together = attack_rows(attack, WeightedWords(WEIGHTS), rows, query_budget=500)
    assert attack_rows(attack, WeightedWords(WEIGHTS), rows[:1], query_budget=500) == together[:1]


def test_examples_share_the_batches_of_a_genetic_search():
    alone, together = WeightedWords(WEIGHTS), WeightedWords(WEIGHTS)
    attack_rows(attack_with(SEARCHES["genetic"]), alone, [(TEXT, 1)])
    attack_rows(attack_with(SEARCHES["genetic"]), together, [(TEXT, 1)] * 6)
    assert len(together.batches) < 6 * len(alone.batches) / 2


def test_a_wider_beam_gets_past_a_step_that_misleads_greedy_search():
    def trap(texts):
        return np.array(
            [[0, -1 if "fine flick" in t else 1.5 if "okay" in t else 2 if "fine" in t else 3] for t in texts]
        )

    def status(search):
        return attack_rows(attack_with(search), trap, [("good film", 1)])[0].status

    assert (status(searches.GreedySearch()), status(searches.BeamSearch(2))) == ("failed", "succeeded")


@pytest.mark.parametrize(
    ("ranking", "first_edited"),
    # Deleting "good" costs most. Weighted saliency: exp(1 - p without the word) * (1 - p after its best edit).
    [("delete", "okay film cast"), ("unk", "okay film cast"), ("weighted-saliency", "good film crew")],
)
def test_the_ranking_decides_which_word_goes_first(ranking, first_edited):
    model = WeightedWords(WEIGHTS | {"crew": -9}, bias=0)
    attack = attack_with(searches.WordImportanceSearch(ranking), MaxWordsChanged(max_count=1))
    assert attack_rows(attack, model, [("good film cast", 1)])[0].perturbed == first_edited


class Without(ModelConstraint):
    def __init__(self, word):
        self.word, self._judged = word, []

    async def judge(self, candidates, probe):
        self._judged += candidates
        return [self.word not in candidate.words for candidate in candidates]


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("barred", ["okay", "show", "nice"])
def test_judging_last_finds_the_same_text_and_judges_fewer(width, barred):
    found = []
    for judge_last in (False, True):
        constraint = Without(barred)
        attack = attack_with(searches.BeamSearch(width, judge_last), constraint)
        (result,) = attack_rows(attack, WeightedWords(WEIGHTS, -2.2), [(TEXT, 1)])
        assert barred not in result.perturbed
        found.append((result.status, result.perturbed, len(constraint._judged)))
    assert found[0][:2] == found[1][:2]
    assert found[1][2] < found[0][2]


def test_a_victim_that_returns_only_labels_falls_to_hard_label_with_no_needless_edit():
    def labels(texts):
        return ["bad" if {"okay", "crew"} <= set(text.split()) else "good" for text in texts]

    victim = FunctionVictim(labels, label_names=["bad", "good"])
    lexicon = Lexicon.from_mapping(TABLE)
    (blind,) = attack_rows(build_attack("synonyms", lexicon=lexicon), victim, [(TEXT, 1)])
    assert blind.status == "failed"
    for result in attack_rows(attack_with(searches.HardLabelSearch()), victim, [(TEXT, 1)] * 10):
        assert result.perturbed == FRAME.format("okay", "film", "crew")


@pytest.mark.parametrize("name", [name for name in SEARCHES if "gradient" not in name])
def test_several_different_successes(name):
    model = WeightedWords(WEIGHTS, -7.2)
    (result,) = attack_rows(attack_with(SEARCHES[name]), model, [(TEXT, 1)], successes=3)
    found = {result.perturbed, *result.other_successes}
    assert len(found) == 3
    assert model(list(found)).argmax(1).tolist() == [0, 0, 0]


def test_a_time_limit_ends_one_large_step_and_keeps_what_it_found(monkeypatch):
    model = WeightedWords({"good": 1, "w150": -1})
    monkeypatch.setattr("attacktrain.engine.perf_counter", lambda: len(model.asked))  # A second for each text.
    swap = NeighbourSwap(Lexicon.from_mapping({"good": [f"w{i:03}" for i in range(1000)]}), limit=1000)
    attack = attack_with(searches.GreedySearch(), transformation=swap)
    (late,) = attack_rows(attack, model, [("good", 1)], time_limit=100)
    assert (late.status, late.stop_reason, late.queries) == ("failed", "time_limit", 1 + 128)
    (found,) = attack_rows(attack, model, [("good", 1)], time_limit=200)
    assert (found.perturbed, found.queries) == ("w150", 1 + 256)


def test_a_search_of_ones_own_is_batched_across_examples():
    class FirstEdit(Search):
        async def search(self, first, probe):
            await probe.score((await probe.candidates(first.text))[:1])

    model = WeightedWords(WEIGHTS)
    attack_rows(attack_with(FirstEdit()), model, [(f"good {i}", 1) for i in range(20)])
    assert [len(batch) for batch in model.batches] == [20, 20]


def test_the_targeted_goal_passes_over_other_wrong_classes():
    def three(texts):
        return np.array([[1, 2 * ("fine" in text), 1.5 * ("nice" in text)] for text in texts], dtype=float)

    victim = FunctionVictim(three, label_names=["a", "b", "c"])
    results = attack_rows(Attack(Targeted("C"), [], SWAP, searches.GreedySearch()), victim, [("good", 0), ("good", 2)])
    assert [(result.status, result.perturbed) for result in results] == [("succeeded", "nice"), ("skipped", "good")]
    with pytest.raises(UsageError, match="Its classes are: a, b, c"):
        attack_rows(build_attack("pwws", target_class="d"), victim, [("good", 0)])


def test_input_reduction_keeps_the_one_word_that_holds_the_label():
    attack = Attack(InputReduction(), [], DeleteWord(), searches.WordImportanceSearch())
    rows = [("a good crew here", 1), ("good", 1), ("good", 0)]
    results = attack_rows(attack, WeightedWords(WEIGHTS, -0.5), rows)
    assert [(r.status, r.perturbed) for r in results] == [
        ("succeeded", "good"),
        ("failed", "good"),
        ("skipped", "good"),
    ]


@pytest.mark.parametrize(
    "make",
    [
        lambda: searches.BeamSearch(0),
        lambda: searches.GeneticSearch(temperature=0),
        lambda: searches.LeapSearch(population=-1),
        lambda: searches.DifferentialEvolution(generations=0),
        lambda: searches.HardLabelSearch(draws=0),
    ],
)
def test_a_setting_that_cannot_work_is_refused(make):
    with pytest.raises(UsageError, match="must be above 0"):
        make()
