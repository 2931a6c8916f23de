import shutil

import pytest
from stored import OneEdit
from stubs import WeightedWords

from attacktrain import Attack, EvalArgs, build_attack, evaluate
from attacktrain.attacks import WordSwap
from attacktrain.attacks.goals import Untargeted
from attacktrain.evaluation.charts import standing_curve
from attacktrain.evaluation.weak_spots import breaking_words
from attacktrain.models import FunctionVictim
from attacktrain.tags import word_spans
from attacktrain.text.lexicon import Lexicon

MARKUP = "</script><img src=x onerror=\"document.title='run'\"> \u202e"
ROWS = [(f"a good film {MARKUP}", 1), ("good good plot", 1), ("superb acting", 1), ("a bad one", 0), ("bad luck", 1)]
WEIGHTS = {"good": 1, "superb": 1, "bad": -1, "okay": -0.5}
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.fixture
def evaluation(tmp_path):
    attack = build_attack("synonyms", lexicon=Lexicon.from_mapping({"good": ["okay"]}))
    models = {f"weak {MARKUP}": WeightedWords(WEIGHTS), "strong": WeightedWords(WEIGHTS | {"okay": 1})}
    return evaluate(models, ROWS, EvalArgs(silent=True, validity=False, report=tmp_path / "r.html"), attacks=[attack])


def test_curves_and_words_on_a_worked_example(evaluation):
    results = evaluation.models[0].results
    assert standing_curve(results, lambda result: result.words_changed) == [(0, 0.8), (1, 0.6), (2, 0.4)]
    assert breaking_words(results) == [("good", 2, 2, ["okay"])]


def test_users_text_stays_text(evaluation, tmp_path):
    for shown in ((tmp_path / "r.html").read_text(encoding="utf-8"), evaluation._repr_html_()):
        assert "<img" not in shown and "&lt;img" in shown and "\u202e" not in shown
    assert "\u202e" not in str(evaluation)


@pytest.fixture
def listed(tmp_path):
    """A report in which markup is a text, a class, a group, a kind of case, an edited word and what replaced it."""
    word, path = "<b>good</b>", tmp_path / "listed.html"
    rows = [{"text": f"{word if at % 2 else 'bad'} {at} {MARKUP}", "label": at % 2, "by": MARKUP} for at in range(24)]
    cases = [{"text": f"{word} {MARKUP}", "label": 1, "kind": f"typos in names {MARKUP}"}]

    class Marking(WordSwap):
        def replacements(self, old, rng):
            return ["<i>bad</i>"] if "good" in old else []

    def victim(good):
        return FunctionVictim(WeightedWords({"good": good, "bad": -1}), label_names=["no", f"yes {MARKUP}"])

    attack = Attack(Untargeted(), [], Marking(), OneEdit(), splitter=word_spans, name="marking")
    args = EvalArgs(silent=True, validity=False, report=path, cases=cases, group_by="by")
    evaluate({"old": victim(1), "new": victim(-1)}, rows, args, attacks=[attack])
    return path


def test_users_text_stays_text_in_every_list(listed):
    page = listed.read_text(encoding="utf-8")
    sections = {part.partition("<")[0]: part for part in page.split("<h2>")}
    for title in ("The rows whose", "The cases that", "The weakest groups", "Each group", "Cases"):
        assert "&lt;img" in next(part for name, part in sections.items() if name.startswith(title))
    words = next(part for name, part in sections.items() if name.startswith("The words"))
    assert "&lt;b&gt;good" in words and "&lt;i&gt;bad" in words
    assert not any(mark in page for mark in ("<img", "<b>good", "<i>", "\u202e"))


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_on_a_phone_each_row_of_the_cases_table_is_one_line(listed):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(viewport={"width": 390, "height": 800})
        page.goto(listed.as_uri())
        heights = page.locator("h2:text-is('Cases') + .scroll tr").evaluate_all(
            "rows => rows.map(row => row.offsetHeight)"
        )
        assert max(heights) < 40 and page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_report_in_a_browser(evaluation, tmp_path):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page, loaded, errors = playwright.chromium.launch(executable_path=CHROMIUM).new_page(), [], []
        page.on("request", lambda request: loaded.append(request.url))
        page.on("pageerror", errors.append)
        page.goto(address := (tmp_path / "r.html").as_uri())
        shown = page.locator("#examples > li:visible")
        assert (shown.count(), page.locator("svg").count()) == (10, 2)
        page.select_option("#outcome", "broken")
        assert shown.count() == 2
        for phrase in ("OKAY film", "good film"):
            page.fill("#search", phrase)
            assert (shown.count(), shown.locator("del").inner_text(), shown.locator("ins").inner_text()) == (
                1,
                "good",
                "okay",
            )
        assert "<img src=x" in shown.inner_text()
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert (loaded, errors, page.title()) == ([address], [], "Robustness report")
