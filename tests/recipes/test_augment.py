import csv
import itertools
import json
import tracemalloc

import pandas
import pytest
import torch
from stubs import TINY_BERT, demo_rows
from transformers import AutoTokenizer, T5Config, T5ForConditionalGeneration

from attacktrain import Augmenter, UsageError, build_augmenter
from attacktrain.attacks import WordSwap
from attacktrain.cli import main
from attacktrain.recipes.augmenters import AUGMENTERS, BackTranslation, augment_file
from attacktrain.text.lexicon import load_lexicon

TEXT = "Anna said the two small rooms in Paris were not good, and the staff seemed rude."


class Shout(WordSwap):
    def replacements(self, word, rng):
        return [word.upper()]


def write_rows(path, count):
    texts = itertools.cycle(text for text, _ in demo_rows(count=40))
    rows = [
        {"id": f"{i:04}", "text": next(texts), "note": f'a/b, "c"\n{i}', "label": "ab"[i % 2]} for i in range(count)
    ]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return rows


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def augment(source, output, *more):
    return main(
        ["augment", "--dataset", str(source), "--text-column", "text", "--output", str(output), "--silent", *more]
    )


@pytest.mark.parametrize("name", [name for name in AUGMENTERS if not name.startswith(("back-translation", "disguise"))])
def test_variants_differ_keep_negations_and_repeat_under_a_seed(name):
    options = {"masked_lm": TINY_BERT, "encoder": TINY_BERT} if name == "clare" else {}

    def variants(seed):
        augmenter = build_augmenter(name, transformations_per_example=3, random_seed=seed, protect="staff", **options)
        return augmenter.augment_many([TEXT, "", "?!"])

    found, *degenerate = variants(0)
    assert len(set(found) - {TEXT}) == 3
    assert all("staff" in text and ("not" in text or "n't" in text) for text in found)
    assert degenerate == [[], []]
    assert found == variants(0)[0] != variants(1)[0]


def test_wordnet_changes_the_share_of_words_asked_for_to_neighbours():
    for variant in build_augmenter("wordnet", pct_words_to_swap=0.2, transformations_per_example=4).augment(TEXT):
        pairs = zip(TEXT.lower().split(), variant.lower().split(), strict=True)
        changes = [(old.strip(",."), new.strip(",.")) for old, new in pairs if old != new]
        assert len(changes) == 3
        assert all(new in load_lexicon().neighbours(old, 5) for old, new in changes)


def test_embedding_uses_word_vectors_and_says_when_it_has_none(tmp_path, caplog):
    (tmp_path / "vectors.txt").write_text("good 1 0\nfine 0.9 0.1\nlong 0.5 0.5\n")
    augmenter = build_augmenter("embedding", lexicon=tmp_path / "vectors.txt", transformations_per_example=3)
    assert (augmenter.augment("A good day"), caplog.text) == (["A fine day"], "")
    build_augmenter("embedding")
    assert "No word vectors were given" in caplog.text


def test_eda_uses_each_of_its_four_edits():
    variants = build_augmenter("eda", transformations_per_example=4).augment("big dogs chase small cars")
    assert sorted(len(variant.split()) for variant in variants) == [4, 5, 5, 6]
    assert sum(sorted(variant.split()) == ["big", "cars", "chase", "dogs", "small"] for variant in variants) == 1


def test_the_stream_reads_no_further_than_one_chunk():
    endless = itertools.count()
    assert next(Augmenter(Shout()).stream("word" for _ in endless)) == ["WORD"]
    assert next(endless) == 256


def test_a_file_keeps_its_other_columns_and_repeats_under_a_seed(tmp_path, capsys):
    rows = write_rows(tmp_path / "in.csv", 12)
    for name, seed in (("a", "1"), ("b", "1"), ("c", "2")):
        assert (
            augment(tmp_path / "in.csv", tmp_path / f"{name}.csv", "-r", "charswap", "--random-seed", seed, "--json")
            == 0
        )
    counts = json.loads(capsys.readouterr().out.splitlines()[0])
    written = read_rows(tmp_path / "a.csv")
    assert (counts["rows_in"], counts["rows_out"], written[::3]) == (12, 36, rows)
    for position, row in enumerate(written):
        assert row | {"text": ""} == rows[position // 3] | {"text": ""}
    assert len({row["text"] for row in written}) == 36
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "b.csv").read_bytes() != (tmp_path / "c.csv").read_bytes()


def test_pairs_empty_rows_and_typed_columns(tmp_path):
    rows = [{"q": "aa", "a": "bb", "n": 1, "tags": ["x"]}, {"q": None, "a": None, "n": 2, "tags": []}]
    rows.append({"q": "cc", "a": "dd", "n": 3, "tags": ["y", "z"]})
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    options = ["--text-column", "q,a", "--protect", "field:q", "-r", "charswap", "--transformations-per-example", "1"]
    assert augment(tmp_path / "in.jsonl", tmp_path / "out.jsonl", *options) == 0
    written = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [written[i] for i in (0, 2, 3)] == rows
    for variant, row in ((written[1], rows[0]), (written[4], rows[2])):
        assert [key for key in row if variant[key] != row[key]] == ["a"]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_an_interrupted_file_holds_the_rows_so_far_and_resumes_to_the_same_bytes(tmp_path, monkeypatch, capsys, suffix):
    source, whole, cut = tmp_path / "in.csv", tmp_path / f"whole.{suffix}", tmp_path / f"cut.{suffix}"
    write_rows(source, 300)
    assert augment(source, whole) == 0
    variants, calls = Augmenter.variants, []

    def interrupted_once(self, *args):
        calls.append(1)
        if len(calls) == 280:
            raise KeyboardInterrupt
        return variants(self, *args)

    monkeypatch.setattr(Augmenter, "variants", interrupted_once)
    assert augment(source, cut) == 130
    assert whole.read_bytes().startswith(cut.read_bytes())
    assert b"0255" in cut.read_bytes()
    with cut.open("ab") as file:
        file.write(b'"0256","half a ro')
    assert augment(source, cut) == augment(source, cut, "--resume", "--random-seed", "7") == 2
    assert "seed was 42 and is now 7" in capsys.readouterr().err
    assert augment(source, cut, "--resume") == 0
    assert cut.read_bytes() == whole.read_bytes()
    assert len(calls) == 280 + 300 - 256


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-r", "wordnot"], "Did you mean wordnet?"),
        (["--pct-words-to-swap", "10"], "a fraction from 0 to 1"),
        (["--pivot", "French"], "no use for --pivot"),
        (["--protect", "field:title"], "no field 'title'"),
        (["--output", "in.csv"], "already exists"),
        (["--output", "in.csv", "--resume"], "already exists"),
        (["--output", "out.xlsx"], "must end in .csv"),
    ],
)
def test_a_mistake_is_refused_and_nothing_is_lost(tmp_path, monkeypatch, capsys, options, message):
    monkeypatch.chdir(tmp_path)
    rows = write_rows(tmp_path / "in.csv", 4)
    assert augment("in.csv", "out.csv", *options) == 2
    assert message in capsys.readouterr().err
    assert read_rows(tmp_path / "in.csv") == rows
    assert not (tmp_path / "out.csv").exists()


def test_the_original_can_be_left_out_of_a_sample(tmp_path):
    rows = [(word, 0) for word in "abcdefgh"]
    counts = augment_file(
        Augmenter(Shout()), rows, tmp_path / "out.csv", num_examples=3, exclude_original=True, silent=True
    )
    assert (counts["rows_in"], counts["rows_out"]) == (3, 3)
    assert all(row["text"].isupper() for row in read_rows(tmp_path / "out.csv"))


@pytest.fixture(scope="module")
def tiny_t5(tmp_path_factory, tiny_gpt):
    folder = tmp_path_factory.mktemp("t5")
    sizes = {"vocab_size": 900, "d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        T5ForConditionalGeneration(T5Config(**sizes, decoder_start_token_id=0)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(tiny_gpt).save_pretrained(folder)
    return str(folder)


def test_back_translation_goes_there_and_back_one_sentence_at_a_time(tiny_t5):
    augmenter, asked = BackTranslation(tiny_t5, transformations_per_example=2, pivot="French", device="cpu"), []

    def forward(items):
        asked.append([text for text, _ in items])
        return [[text.partition(": ")[2].upper()] for text, _ in items]

    def backward(items):
        texts = [text.removeprefix("translate French to English: ") for text, _ in items]
        return [[text.capitalize(), text, text.lower()] for text in texts]

    assert len(augmenter.backward([("Good.", 3), ("Bad.", 1)])[0]) == 3
    augmenter.forward, augmenter.backward = forward, backward
    assert augmenter.augment_many(["So good.  See it!\n:-)", "Dull"]) == [
        ["SO GOOD.  SEE IT!\n:-)", "so good.  see it!\n:-)"],
        ["DULL", "dull"],
    ]
    assert asked == [[f"translate English to French: {text}" for text in ("So good.", "See it!", "Dull")]]


def test_back_translation_takes_the_seed_and_refuses_what_it_cannot_honour(tiny_t5):
    assert build_augmenter("back_trans", translator=tiny_t5, random_seed=5).provenance()["seed"] == 5
    with pytest.raises(UsageError, match="no use for `protect`"):
        build_augmenter("back-translation", translator=tiny_t5, protect="Anna")


@pytest.mark.slow
def test_back_translation_with_a_real_model():
    text = "The hotel was very clean and the staff were friendly."
    (variant,) = build_augmenter("back-translation", translator="google/flan-t5-small").augment(text)
    assert variant != text
    assert "hotel" in variant.lower()


@pytest.mark.parametrize("source", ["./in.csv", "link.csv"])
def test_the_input_is_never_overwritten(tmp_path, monkeypatch, capsys, source):
    monkeypatch.chdir(tmp_path)
    rows = write_rows(tmp_path / "in.csv", 4)
    (tmp_path / "link.csv").symlink_to("in.csv")
    assert augment(source, "in.csv", "--overwrite", "--exclude-original") == 2
    assert "--dataset reads it" in capsys.readouterr().err and read_rows(tmp_path / "in.csv") == rows
    assert augment(source, "other.csv", "--overwrite") == augment(source, "other.csv", "--overwrite") == 0


def test_a_resume_loses_no_row_that_was_added_by_hand(tmp_path, monkeypatch, caplog):
    path, rows, added = tmp_path / "out.csv", [(f"word{i}", 0) for i in range(300)], b'"by hand",1\r\n'
    variants = Augmenter.variants

    def stopping(self, text, seed):
        if text.content == "word280":
            raise KeyboardInterrupt
        return variants(self, text, seed)

    def run():
        return augment_file(Augmenter(Shout()), rows, path, resume=True, silent=True)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Augmenter, "variants", stopping)
        run()
    stopped = path.read_bytes()
    path.write_bytes(stopped.replace(b"WORD7", b"seven"))
    with pytest.raises(UsageError, match="has changed"):
        run()
    path.write_bytes(stopped + added)
    assert run()["rows_out"] == len(read_rows(path)) == 600
    assert (tmp_path / "out.csv.cut-1").read_bytes() == added and "out.csv.cut-1" in caplog.text
    path.write_bytes(finished := path.read_bytes() + added)
    assert run()["rows_out"] == 600 and path.read_bytes() == finished


def test_a_column_with_empty_cells_is_augmented_and_a_table_is_refused():
    augmenter, frame = Augmenter(Shout()), pandas.DataFrame({"text": ["one", None, "two"], "label": [0, 1, 0]})
    for column in (frame.text, frame.text.astype("string")):
        assert augmenter.augment_many(column) == [["ONE"], [], ["TWO"]]
    for call, given, advice in (
        (augmenter.augment_many, frame, "column of texts"),
        (augmenter.augment_many, [("one", 0)], "without its label"),
        (augmenter.augment, ["one", "two"], "augment_many"),
    ):
        with pytest.raises(UsageError, match=advice):
            call(given)


def test_memory_grows_with_a_texts_length_and_not_with_its_square():
    def peak(words):
        tracemalloc.start()
        Augmenter(Shout()).augment(" ".join(["word"] * words))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(2000) < 6 * peak(500)
