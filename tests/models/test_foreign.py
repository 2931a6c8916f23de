import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from stubs import demo_rows
from toys import Bag, hashed_ids
from transformers import pipeline

from attacktrain import AttackArgs, Attacker, UsageError, load_victim

TEXTS, LABELS = zip(*demo_rows("train", 200))


def attacked(model, rows, recipe="synonyms"):
    results = Attacker(recipe, rows, AttackArgs(silent=True), model=model).attack_dataset()
    assert "errored" not in {result.status for result in results}
    return results


@pytest.mark.parametrize(
    ("last", "classes"),
    [
        (LogisticRegression(), ["bad", "good"]),
        (LinearSVC(), [5, 1]),
        (MultinomialNB(), [False, True]),
        (FixedThresholdClassifier(LogisticRegression(), threshold=0.55), [1, 2]),
    ],
)
def test_outputs_are_a_scikit_learn_pipelines_own_predictions(last, classes):
    model = make_pipeline(TfidfVectorizer(), last).fit(TEXTS, [classes[label] for label in LABELS])
    rows = [(text, classes[label]) for text, label in demo_rows(count=8)]
    results = attacked(model, rows, "hard-label" if isinstance(last, FixedThresholdClassifier) else "synonyms")
    assert model.classes_[[r.label for r in results]].tolist() == [label for _, label in rows]
    assert model.classes_[[r.perturbed_output for r in results]].tolist() == list(
        model.predict([r.perturbed for r in results])
    )
    assert any(result.status == "succeeded" for result in results)


def test_a_scikit_learn_regressor_and_what_cannot_read_texts():
    model = make_pipeline(TfidfVectorizer(), Ridge()).fit(TEXTS, LABELS)
    assert attacked(model, [(TEXTS[0], 0.5)])[0].original_output == pytest.approx(model.predict(TEXTS[:1])[0])
    for unfit in (LogisticRegression().fit(np.eye(2), [0, 1]), make_pipeline(TfidfVectorizer(), Ridge())):
        with pytest.raises(UsageError, match="fitted pipeline"):
            load_victim(unfit)


def test_outputs_are_a_transformers_pipelines_own_predictions(bert_folder):
    classify = pipeline("text-classification", bert_folder, device="cpu", truncation=True, max_length=8)
    results = attacked(classify, demo_rows(count=6), "hotflip")
    said = [answer["label"] for answer in classify([result.perturbed for result in results])]
    assert said == [results.label_names[result.perturbed_output] for result in results]
    with pytest.raises(UsageError, match="Attack a function"):
        load_victim(pipeline("feature-extraction", model=classify.model, tokenizer=classify.tokenizer))


def test_a_wrapper_is_asked_through_its_own_call_even_by_a_gradient_attack():
    class Shifted:
        model, tokenizer = Bag(), staticmethod(hashed_ids)

        def __call__(self, texts):
            return torch.cat([self.model(hashed_ids([text])) for text in texts]) + torch.tensor([0, 50.0])

    results = attacked(Shifted(), demo_rows(count=6), "hotflip")
    assert {result.perturbed_output for result in results} == {1} and any(r.queries > 1 for r in results)
