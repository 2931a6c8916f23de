import csv
import io
import json
import re
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest
from stubs import TINY_BERT, demo_rows

from attacktrain import read_results
from attacktrain.cli import build_parser, main, parse, textattack_flags
from attacktrain.cli.textattack_parts import _CLASSES

FILES = {
    "mine.py": """
from attacktrain.compat.attack_recipes import Pruthi2019
from attacktrain.compat.datasets import Dataset
from attacktrain.compat.models.wrappers import ModelWrapper

class Keyword(ModelWrapper):
    def __call__(self, texts):
        assert len(texts) <= 32
        return [[0.5, float("good" in text)] for text in texts]

keyword = Keyword()
rows = Dataset([("good film", 1), ("good plot", 0), ("dull film", 0), ("good good plot", 1)])

def attack(wrapper):
    return Pruthi2019.build(wrapper)
""",
    "splits.py": f"my_train_dataset = {demo_rows('train', 12)}\nmy_eval_dataset = {demo_rows(count=4)}",
    "old.py": "import textattack",
    "rows.csv": "body,label\nThe small rooms were clean,1\n",
}
MINE = "--model-from-file mine.py^keyword --dataset-from-file mine.py^rows --model-batch-size 32"
TRAIN = "train --model-name-or-path cnn --attack none --epochs 1 --num-eval-adv-examples 0 --encoder BERT --silent"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        Path(name).write_text(content)


def printed(capsys, command):
    assert main([*command.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("flags", "statuses"),
    [
        ("--attack-from-file mine.py", "Successful Skipped Failed Failed"),
        ("--attack-recipe pruthi^max_num_word_swaps=2", "Successful Skipped Failed Successful"),
        ("-r pruthi -n 1 -o 1 --attack-n --disable-stdout", "Skipped Failed"),
        ("-r pruthi --filter-by-labels 1", "Successful Failed"),
        ("--transformation word-deletion -s beam-search^beam_width=2 -n 1 -o 3", "Successful"),
        ("--transformation DeleteWord --constraints max-words-perturbed^1 -n 1 -o 3", "Failed"),
        ("--transformation word-deletion -g targeted-classification^target_class=1 -n 1 -o 0", "Skipped"),
    ],
)
def test_attack_takes_textattacks_flags(flags, statuses, capsys):
    printed(capsys, f"attack {MINE} {flags} --log-to-csv log.csv")
    with open("log.csv", newline="") as file:
        assert [row["result_type"] for row in csv.DictReader(file)] == statuses.split()


_NEED_A_MODULE = ("word-swap-gradient", "word-swap-masked-lm")
_POPULATIONS = ("ga-word^4,2", "pso^4,2", "differential-evolution", "greedy-word-wir^wir_method='delete'")
_RULES = "edit-distance^9 part-of-speech max-word-index^2 embedding^min_cos_sim=0.5"


@pytest.mark.parametrize(
    "flags",
    [
        *(f"--transformation {name}" for name in _CLASSES["transformations"] if name not in _NEED_A_MODULE),
        *(f"--search {name}" for name in _POPULATIONS),
        f"--constraints {_RULES} sbert^0.1,model_name='BERT' gpt2^'GPT',max_log_prob_diff=99",
        "--transformation word-swap-masked-lm^masked_language_model='TINY',max_candidates=3",
    ],
)
def test_each_named_part_runs(flags, capsys, bert_folder, tiny_gpt):
    flags = re.sub("BERT|GPT|TINY", lambda m: {"BERT": bert_folder, "GPT": tiny_gpt, "TINY": TINY_BERT}[m[0]], flags)
    found = printed(capsys, f"attack {MINE} -n 1 -o 0 {flags}")
    assert found["errored"] == 0 and found["proposed"] > 0


def test_flags_with_another_effect_here_say_so(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", wandb := MagicMock())
    flags = '--model-cache-size 9 --csv-coloring-style plain --checkpoint-interval 2 --log-to-wandb {"project":"p"}'
    assert main(f"attack {MINE} -r pruthi {flags}".split()) == 0
    err = capsys.readouterr().err
    assert "--model-cache-size has no effect" in err and "--csv-coloring-style has no effect" in err
    (checkpoint,) = Path("checkpoints").glob("*.jsonl")
    assert str(checkpoint) in err and len(list(read_results(checkpoint))) == 4
    wandb.init.assert_called_once_with(project="p")
    assert len(wandb.Table.call_args.kwargs["data"]) == 4


def test_eval_takes_rows_in_order_from_an_offset(capsys):
    found = printed(capsys, f"eval {MINE} -r none -n 2 -o 1")
    assert (found["rows"], found["models"][0]["clean_accuracy"]) == (2, 0.5)


def test_train_reads_a_module_and_filters(capsys, bert_folder):
    flags = (
        "--dataset-from-file splits.py^my_ --filter-eval-by-labels 1 --model-num-labels 2 --task-type classification"
    )
    found = printed(capsys, f"{TRAIN.replace('BERT', bert_folder)} {flags}")
    assert found["epochs"][-1]["rows"] == sum(label for _, label in demo_rows(count=4)) < 4


def test_a_split_follows_the_second_caret(capsys):
    assert printed(capsys, "peek-dataset --dataset-from-huggingface demo^None^train")["rows"] == 1042


def test_a_short_model_name_implies_its_data_unless_data_is_given():
    def translated(command):
        textattack_flags.translate(args := parse(command.split()))
        return args.model, args.dataset, args.subset, args.dataset_split

    hub = "textattack/roberta-base-SST-2"
    assert translated("attack --model roberta-base-sst2") == (hub, "nyu-mll/glue", "sst2", "validation")
    assert translated("eval --model roberta-base-sst2 --dataset demo") == ([hub], "demo", None, None)


def test_augment_overwrites_only_when_told_and_takes_typed_lines(capsys, monkeypatch):
    command = "augment --input-csv rows.csv --output-csv out.csv --i body -r charswap --p 0.5 --exclude-original"
    assert printed(capsys, f"{command} --t 3")["rows_out"] == 3
    before = Path("out.csv").read_bytes()
    assert main(command.split()) == main(f"{command} --overwrite --i nope".split()) == 2
    assert Path("out.csv").read_bytes() == before
    assert printed(capsys, f"{command} --t 1 --overwrite")["output"] == "out.csv"
    assert len(Path("out.csv").read_text(encoding="utf-8").splitlines()) == 2
    monkeypatch.setattr("sys.stdin", io.StringIO("small rooms\nq\n"))
    assert main(["augment", "--interactive", "-r", "charswap"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 2


def test_a_plain_list_is_only_names_and_help_leaves_their_flags_out(capsys):
    assert main(["list", "attack-recipes", "--plain"]) == 0
    assert "textfooler" in capsys.readouterr().out.splitlines()
    with pytest.raises(SystemExit):
        build_parser().parse_args(["attack", "--help"])
    assert "--log-to-csv" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("attack-resume -f old.ta.chkpt", "--resume"),
        (f"attack {MINE} --log-to-visdom", "wandb"),
        (f"attack {MINE} -r pruthi^max_num_word_swaps=open('made','w')", "plain values"),
        (f"attack {MINE} -s greedy^)(open('made','w')", "plain values"),
        (f"attack {MINE} --constraints cola^max_diff=0.1", "gpt2"),
        (f"attack {MINE} -s gredy", "Did you mean greedy"),
        (f"attack {MINE} -r pruthi --constraints repeat", "one of --recipe"),
        (f"attack {MINE} -s greedy --max-words-changed 2", "no use for --max-words-changed"),
        (f"attack {MINE} -r pruthi --dataset demo", "each name the data"),
        (f"attack {MINE} -r pruthi -o 4", "from 0 to 3"),
        (f"attack {MINE} -r pruthi --log-to-csv rows.csv/log.csv", "Cannot write"),
        ("attack --model-from-file mine.py^keyword --interactive --log-to-csv a.csv", "Leave out --log-to-csv"),
        ("attack --model-from-file old.py", "attacktrain.compat"),
        ("attack --model lstm-mr", "train --model lstm"),
        ("train --model cnn -r synonyms -n 20 --model-num-labels 3", "a head of 2"),
        ("train --model cnn --dataset rows.csv --dataset-eval-split test", "--eval-dataset"),
        ("augment --input-csv rows.csv", "--output"),
    ],
)
def test_what_cannot_be_honoured_is_refused_and_leaves_nothing(command, message, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "textattack", None)
    assert main(command.split()) == 2 and message in capsys.readouterr().err
    assert {path.name for path in Path().iterdir()} == set(FILES)
