"""Users' subclasses of TextAttack's base classes, against our own parts and worked examples."""

import math
from collections import OrderedDict

import numpy as np
import pytest
import torch
from attacktrain.compat.constraints.pre_transformation import RepeatModification, StopwordModification
from attacktrain.compat.goal_function_results import GoalFunctionResultStatus
from attacktrain.compat.models.wrappers import ModelWrapper
from stubs import WeightedWords, attack_rows, demo_rows

import attacktrain.compat as textattack
from attacktrain import Attack, RunError, UsageError, attacks
from attacktrain.attacks.constraints import EditOnce, Stopwords
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.searches import GreedySearch
from attacktrain.compat import constraints, goal_functions, search_methods, transformations
from attacktrain.compat.shared import AttackedText, WordEmbedding

WEIGHTS = {"good": 2.0, "fine": 1.0, "doog": -0.5, "enif": -0.25}


class Wrapper(WeightedWords, ModelWrapper):
    pass


class Reversed(transformations.WordSwap):
    def _get_replacement_words(self, word):
        return [word[::-1]]


def build(wrapper=None, goal=goal_functions.UntargetedClassification, rules=(), edit=None, search=None, **settings):
    return textattack.Attack(
        goal(wrapper or Wrapper(WEIGHTS), **settings),
        [RepeatModification(), StopwordModification(), *rules],
        edit or Reversed(),
        search or search_methods.GreedySearch(),
    )


def run(attack, rows):
    args = textattack.AttackArgs(num_examples=-1, silent=True)
    return textattack.Attacker(attack, textattack.datasets.Dataset(rows), args).attack_dataset()


def test_indices_count_the_words_as_they_stand():
    text = AttackedText("One two, three four.").insert_text_after_word_index(0, "more").delete_word_at_index(3)
    assert (text.text, text.words) == ("One more two, four.", ["One", "more", "two", "four"])
    assert text.replace_word_at_index(1, "less").text == "One less two, four."
    assert text.delete_word_at_index(0).insert_text_before_word_index(2, "and").text == "more two, and four."
    assert text.attack_attrs["original_index_map"].tolist() == [0, 2, -1, 3]
    pair = AttackedText(OrderedDict(premise="A man sleeps", hypothesis="He rests")).replace_word_at_index(4, "runs")
    assert pair.tokenizer_input == ("A man sleeps", "He runs") and pair.attack_attrs["newly_modified_indices"] == {4}


def test_own_parts_find_what_our_parts_find_in_shared_batches():
    class Wrong(goal_functions.ClassificationGoalFunction):
        def _is_goal_complete(self, model_output, attacked_text):
            return model_output.argmax() != self.ground_truth_output

        def _get_score(self, model_output, attacked_text):
            return -torch.logit(model_output[self.ground_truth_output].double())

    class Long(constraints.Constraint):
        def _check_constraint(self, transformed_text, reference_text):
            return all(
                len(reference_text.words[i]) > 3 for i in transformed_text.attack_attrs["newly_modified_indices"]
            )

    class NotFirst(constraints.PreTransformationConstraint):
        def _get_modifiable_indices(self, current_text):
            return set(range(1, current_text.num_words))

    class OurSwap(attacks.WordSwap):
        def replacements(self, word, rng):
            return [word[::-1]] * (len(word) > 3)

    class OurRule(attacks.Constraint):
        def editable(self, text, slots):
            return [slot for slot in slots if slot]

    rows, wrapper = demo_rows(count=20), Wrapper()
    found = run(build(wrapper, Wrong, [Long(False), NotFirst()]), rows)
    ours = Attack(Untargeted(), [EditOnce(), Stopwords(), OurRule()], OurSwap(), GreedySearch())
    expected = attack_rows(ours, WeightedWords(), rows)
    assert {result.status for result in expected} >= {"succeeded", "skipped"}
    assert [(r.record.status, r.perturbed_text(), r.num_queries) for r in found] == [
        (r.status, r.perturbed, r.queries) for r in expected
    ]
    assert [text for text, _ in rows] in wrapper.batches and len(wrapper.batches) < len(rows)


def test_a_result_has_probabilities_and_textattacks_score():
    result = build().attack("A good film", 1)
    before, after = result.original_result, result.perturbed_result
    assert isinstance(result, textattack.attack_results.SuccessfulAttackResult)
    assert before.raw_output[1] == pytest.approx(1 / (1 + math.exp(-2.001))) == pytest.approx(1 - before.score)
    assert (after.output, after.goal_status, result.num_queries) == (0, GoalFunctionResultStatus.SUCCEEDED, 3)
    assert result.__str__("file") == "1 (88%) --> 0 (62%)\n\nA [[good]] film\n\nA [[doog]] film"
    assert str(build().attack("A good film", 0)).startswith("1 (88%) --> [SKIPPED]")


def test_a_goal_gets_the_wrappers_own_outputs():
    class Shouter(ModelWrapper):
        def __call__(self, texts):
            return [{"loud": text.count("doog")} for text in texts]

    class Loud(goal_functions.GoalFunction):
        def _process_model_outputs(self, inputs, outputs):
            return [output["loud"] for output in outputs]

        def _is_goal_complete(self, model_output, attacked_text):
            return model_output == self.initial_attacked_text.words.count("good")

        def _get_score(self, model_output, attacked_text):
            return model_output

    results = run(build(Shouter(), Loud), [("good film", 1), ("good and good", 0)])
    assert [(r.perturbed_text(), r.perturbed_result.output) for r in results] == [
        ("doog film", 1),
        ("doog and doog", 2),
    ]


def test_an_overridden_hook_of_a_ready_made_part_is_used():
    class Upper(transformations.WordSwapNeighboringCharacterSwap):
        def _get_replacement_words(self, word):
            return [new.upper() for new in super()._get_replacement_words(word)]

    class Sure(goal_functions.UntargetedClassification):
        def _is_goal_complete(self, model_output, attacked_text):
            return model_output[self.ground_truth_output] < 0.8

    class KeepsFine(constraints.MaxWordsPerturbed):
        def _check_constraint(self, new, old):
            return super()._check_constraint(new, old) and "fine" in new.words

    assert {text.text for text in Upper(random_one=False)(AttackedText("abc"))} == {"BAC", "ACB"}
    assert build(goal=Sure).attack("fine good", 1).perturbed_text() == "fine doog"
    limited = build(rules=[KeepsFine(max_num_words=1)]).attack("fine good good", 1)
    assert (limited.record.status, limited.record.words_changed) == ("failed", 1) and "fine" in limited.perturbed_text()


class InOrder(search_methods.SearchMethod):
    def perform_search(self, initial_result):
        best = initial_result
        for index in range(best.attacked_text.num_words):
            texts = self.get_transformations(
                best.attacked_text, initial_result.attacked_text, indices_to_modify=[index]
            )
            results, spent = self.get_goal_results(texts)
            best = max([best, *results], key=lambda result: result.score)
            if spent or best.goal_status == GoalFunctionResultStatus.SUCCEEDED:
                break
        return best


def test_a_blocking_search_runs_keeps_its_budget_and_says_so_once(caplog):
    results = run(build(search=InOrder()), [("the fine good film", 1), ("good", 1)])
    assert [(r.perturbed_text(), r.num_queries) for r in results] == [("the enif doog film", 3), ("doog", 2)]
    assert caplog.text.count("one at a time") == 1
    cut = build(search=InOrder(), query_budget=2).attack("the fine good film", 1).record
    assert (cut.status, cut.stop_reason, cut.queries) == ("failed", "query_budget", 2)


@pytest.mark.parametrize(("rules", "status"), [([], "succeeded"), ([constraints.LevenshteinEditDistance(1)], "failed")])
def test_a_text_that_a_search_built_itself_counts_only_within_the_constraints(rules, status):
    class Guess(search_methods.SearchMethod):
        def perform_search(self, initial_result):
            text = initial_result.attacked_text.replace_word_at_index(0, "doog").replace_word_at_index(1, "plot")
            return self.get_goal_results([text])[0][0]

    assert build(rules=rules, search=Guess()).attack("good film", 1).record.status == status


def test_a_transformation_may_chain_edits_but_not_invent_a_text():
    class Twice(transformations.Transformation):
        def _get_transformations(self, current_text, indices_to_modify):
            return [current_text.delete_word_at_index(0).insert_text_after_word_index(0, "doog")]

    class Anew(transformations.Transformation):
        def _get_transformations(self, current_text, indices_to_modify):
            return [AttackedText("Something else, altogether!")]

    assert build(edit=Twice()).attack("good film", 1).perturbed_text() == "film doog"
    with pytest.raises(RunError, match="replace_word_at_index"):
        build(edit=Anew()).attack("good film", 1)


def test_own_vectors_give_the_neighbours_and_bind_the_distance():
    words = ["good", "fine", "doog"]
    vectors = WordEmbedding([[1, 0], [1, 0.1], [0.5, 1]], {w: i for i, w in enumerate(words)}, dict(enumerate(words)))
    swap = transformations.WordSwapEmbedding(2, vectors)
    assert build(edit=swap).attack("good", 1).perturbed_text() == "doog"
    near = constraints.WordEmbeddingDistance(vectors, min_cos_sim=0.9)
    assert build(edit=swap, rules=[near]).attack("good", 1).perturbed_text() == "fine"


def test_without_vectors_the_distance_allows_only_the_lexicons_neighbours():
    near = constraints.WordEmbeddingDistance(min_cos_sim=0.9)
    assert [near._near("film", new) for new in ("movie", "soup", "fiml")] == [True, False, True]


def test_own_get_grad_ranks_the_words():
    class WithGradients(Wrapper):
        def _tokenize(self, inputs):
            return [["[CLS]", *text.replace("good", "go ##od").split()] for text in inputs]

        def get_grad(self, text):
            return {"gradient": np.array([[9.0], [0.1], [1.0], [1.0]])}

    attack = build(WithGradients(WEIGHTS, -1.0), search=search_methods.GreedyWordSwapWIR("gradient"))
    assert attack.attack("fine good", 1).perturbed_text() == "fine doog"


def test_a_changed_recipe_loses_its_name_and_the_change_binds():
    attack = textattack.attack_recipes.DeepWordBugGao2018.build(Wrapper(WEIGHTS, -0.5))
    assert attack.native().name == "deepwordbug" and attack.attack("good film", 1).record.status == "succeeded"
    attack.pre_transformation_constraints.append(constraints.UnmodifiableIndices([0]))
    assert attack.native().name == "deepwordbug (changed)" and attack.attack("good film", 1).record.status == "failed"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: textattack.models.wrappers.TensorFlowModelWrapper(None), "Subclass ModelWrapper"),
        (lambda: textattack.AttackArgs(log_to_visdom={}), "log_to_wandb"),
        (lambda: textattack.Attacker.from_checkpoint(None, None, "x.ta.chkpt"), "resume=True"),
        (lambda: constraints.grammaticality.COLA(0.1), "GPT2"),
        (lambda: transformations.WordSwapQWERTY(colour=1), "random_one"),
        (lambda: setattr(transformations.WordSwapWordNet(), "language", "fra"), "constructor"),
        (lambda: textattack.attack_recipes.Pruthi2019.build(Wrapper(), swaps=2), "Unknown argument"),
        (lambda: build(goal=type("G", (goal_functions.GoalFunction,), {"get_results": lambda *_: 0})), "never"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_a_way_on(make, message):
    with pytest.raises(UsageError, match=message):
        make()
