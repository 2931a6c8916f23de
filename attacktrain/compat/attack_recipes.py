"""`textattack.attack_recipes`: their class names for our recipes."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any

from attacktrain import attacks
from attacktrain.attacks.searches import DifferentialEvolution
from attacktrain.attacks.transformations import SubstituteCharacter
from attacktrain.compat.attack import Attack
from attacktrain.errors import UsageError, unknown_name
from attacktrain.recipes import RecipeOptions, build_attack
from attacktrain.reporting.terminal import warn

_RENAMED = {
    "pruthi": {"max_num_word_swaps": "max_words_changed"},
    "bad-characters": {"perturbation_type": "perturbation", "perturbs": "max_words_changed"},
}


def build_recipe(name: str, **given: Any) -> attacks.Attack:
    """`given` are the arguments of TextAttack's `build`, and the fields of `RecipeOptions`."""
    options = {_RENAMED.get(name, {}).get(key, key): value for key, value in given.items()}
    changes: dict[str, Any] = {}
    if name == "a2t" and options.pop("mlm", False):
        name = "a2t-mlm"
    elif name == "deepwordbug" and not options.pop("use_all_transformations", True):
        changes = {"transformation": SubstituteCharacter(), "name": "deepwordbug (changed)"}
    elif name == "seq2sick" and options.get("goal_function") == "non_overlapping":
        del options["goal_function"]
    elif name == "bad-characters":
        changes = {"search": DifferentialEvolution(options.pop("popsize", 32), options.pop("maxiter", 10))}
        goal = options.pop("goal_function_type", None)
        if goal == "targeted_classification":
            options.setdefault("target_class", 0)
        elif goal is not None:
            raise UsageError(f"bad-characters has no goal {goal!r}. Leave it out, and set goal_function afterwards.")
    known = [field.name for field in fields(RecipeOptions)]
    if unknown := options.keys() - set(known):
        raise unknown_name(f"argument of {name}", min(unknown), known)
    return replace(build_attack(name, **options), **changes)


class AttackRecipe(Attack):
    """Subclasses give a static `build(model_wrapper)`."""


def _recipe(name: str, *positional: str, note: str | None = None) -> Any:
    def build(model_wrapper: Any, *args: Any, **kwargs: Any) -> Attack:
        if note:
            warn(note)
        named = dict(zip(positional[: len(args)], args, strict=True))
        return Attack.of(build_recipe(name, **named, **kwargs), model_wrapper)

    return type(name, (AttackRecipe,), {"build": staticmethod(build)})


A2TYoo2021 = _recipe("a2t", "mlm")
BadCharacters2021 = _recipe("bad-characters", "goal_function_type", "perturbation_type")
BAEGarg2019 = _recipe("bae")
BERTAttackLi2020 = _recipe("bert-attack")
CheckList2020 = _recipe("checklist")
CLARE2020 = _recipe("clare")
DeepWordBugGao2018 = _recipe("deepwordbug", "use_all_transformations")
FasterGeneticAlgorithmJia2019 = _recipe("faster-alzantot")
GeneticAlgorithmAlzantot2018 = _recipe("alzantot")
HotFlipEbrahimi2017 = _recipe("hotflip")
IGAWang2019 = _recipe("iga")
InputReductionFeng2018 = _recipe("input-reduction")
Kuleshov2017 = _recipe("kuleshov")
LEAP2023 = _recipe("leap")
MorpheusTan2020 = _recipe("morpheus")
Pruthi2019 = _recipe("pruthi", "max_num_word_swaps")
PSOZang2020 = _recipe("pso")
PWWSRen2019 = _recipe("pwws")
Seq2SickCheng2018BlackBox = _recipe("seq2sick", "goal_function")
TextBuggerLi2018 = _recipe("textbugger")
TextFoolerJin2019 = _recipe("textfooler")
ChineseRecipe = FrenchRecipe = SpanishRecipe = _recipe(
    "multilingual", note="The recipe `multilingual` stands in for TextAttack's recipes for single languages."
)
