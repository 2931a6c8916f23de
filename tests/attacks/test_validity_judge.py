"""The judges that are not an attack's own constraint. Stand-ins give the three models' answers."""

import numpy as np
import pytest

from attacktrain import EvalArgs
from attacktrain.attacks.fit import load_fit_scorer
from attacktrain.evaluation.validity import Judges, Measures
from attacktrain.reporting.results import AttackResult, Change

TEXT = "We do not think that the movie was wonderful."
ALIKE = Measures(0.99, 1.0, False, -6.0, 0.0)
UNLIKE = Measures(0.8, 9.0, False, -1.0, -12.0)


def edited(*edits):
    changes = [Change(0, TEXT.index(old), TEXT.index(old) + len(old), old, new) for old, new in edits]
    return AttackResult(0, "succeeded", "goal_reached", TEXT, TEXT, 1, changes=changes)


def judged(result, measure, names=None):
    judges, defaults = object.__new__(Judges), EvalArgs()
    judges.scorer, judges.measure = load_fit_scorer(), lambda pairs: [measure(after) for _, after in pairs]
    judges.names = names or [defaults.validity_encoder, defaults.validity_language_model, defaults.nli_model]
    return judges.verdicts([result])[0]


@pytest.mark.parametrize(
    ("measures", "valid"), [(ALIKE, True), (UNLIKE, False), (ALIKE._replace(contradicts=True), False)]
)
def test_a_swap_that_fits_can_still_be_refused(measures, valid):
    verdict = judged(edited(("movie", "film")), lambda _: measures)
    assert verdict.fit > 0.5 and verdict.valid == valid


def test_models_that_were_not_calibrated_decide_nothing():
    assert judged(edited(("movie", "film")), lambda _: UNLIKE, ["a", "b", "c"]).valid


def test_typos_and_everyday_habits_are_not_held_against_a_swap():
    result = edited(("do not", "don't"), ("movie", "film"), ("wonderful", "wondreful"))
    verdict = judged(result, lambda after: ALIKE if after == TEXT.replace("movie", "film") else UNLIKE)
    assert verdict.valid and np.isclose(verdict.similarity, UNLIKE.similarity)
    assert not judged(edited(("do not", "do")), lambda _: ALIKE).valid
