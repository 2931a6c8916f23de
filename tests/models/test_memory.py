import pytest
import torch
from stubs import WeightedWords, attack_rows, demo_rows
from toys import Bag, hashed_ids, toy_trainer

from attacktrain import Attack, RunError, build_attack, load_victim
from attacktrain.attacks import WordSwap, probe
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import GradientSearch, WordImportanceSearch

ERRORS = [torch.OutOfMemoryError("CUDA"), RuntimeError("DefaultCPUAllocator: can't allocate memory"), MemoryError()]


def cramped(tokens, error):
    """A model with room for so many tokens, and the sizes of the batches that did not fit."""
    model, refused = Bag(), []

    def check(_, inputs):
        if inputs[0].numel() > tokens:
            refused.append(inputs[0].numel())
            raise error

    model.register_forward_pre_hook(check)
    return model, refused


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize("search", [WordImportanceSearch(), GradientSearch()])
def test_out_of_memory_in_an_attack_halves_the_batch_and_goes_on(error, search):
    recipe, rows = build_attack("synonyms"), demo_rows(count=4) * 4
    attack = Attack(recipe.goal, recipe.constraints, recipe.transformation, search)
    model, refused = cramped(30, error)
    roomy, tight = (
        [(r.status, r.perturbed, r.queries) for r in attack_rows(attack, load_victim(own, hashed_ids), rows)]
        for own in (Bag(), model)
    )
    assert tight == roomy
    assert 0 < len(refused) < 12  # The smaller size is remembered.


def test_a_text_that_does_not_fit_alone_is_an_error_for_its_row_only():
    model, _ = cramped(30, ERRORS[0])
    results = attack_rows(build_attack("synonyms"), load_victim(model, hashed_ids), [("good " * 40, 0), ("good", 0)])
    assert [result.status == "errored" for result in results] == [True, False]


def test_out_of_memory_in_training_names_the_remedy(tmp_path):
    with pytest.raises(RunError, match="half the `per_device_train_batch_size`"):
        toy_trainer(tmp_path, cramped(40, ERRORS[0])[0], attack=None).train()


def test_more_candidates_than_the_limit_are_refused_before_the_model_sees_one(monkeypatch):
    class Numbers(WordSwap):
        def replacements(self, word, rng):
            return map(str, range(1001))

    monkeypatch.setattr(probe, "MAX_CANDIDATES", 1000)
    model = WeightedWords({"good": 1.0})
    (result,) = attack_rows(Attack(Untargeted(), [], Numbers(), WordImportanceSearch("random")), model, [("good", 1)])
    assert (result.status, result.queries) == ("errored", 1)
    assert "the limit is 1,000" in result.error


def test_a_function_that_runs_out_of_memory_gets_smaller_batches():
    def model(texts):
        if len(texts) > 3:
            raise MemoryError
        return [[0.0, len(text)] for text in texts]

    assert load_victim(model).scores(["x" * size for size in range(2, 12)])[:, 1].tolist() == list(range(2, 12))
