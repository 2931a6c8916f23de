import os

import pytest
import torch
from filelock import FileLock
from stubs import TINY_BERT, demo_rows

os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
torch.set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["ATTACKTRAIN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def trained_folder(tmp_path_factory):
    """Gives the folder of a small model trained on the demo set, once for all test processes."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def folder_of(name, learning_rate, epochs):
        from attacktrain import save_model
        from attacktrain.models.store.loading import new_network

        folder = base / f"trained-{name.replace('/', '-')}"
        with FileLock(f"{folder}.lock"), torch.random.fork_rng():
            if not folder.exists():
                torch.manual_seed(0)
                rows = demo_rows("train")
                network = new_network(
                    name, "classification", ["negative", "positive"], [t for t, _ in rows], device="cpu"
                )
                optimizer = torch.optim.AdamW(network.module.train().parameters(), learning_rate, fused=True)
                for batch in torch.cat([torch.randperm(len(rows)) for _ in range(epochs)]).split(64):
                    texts, labels = zip(*(rows[i] for i in batch))
                    optimizer.zero_grad()
                    torch.nn.functional.cross_entropy(
                        network.logits(network.tokenize(texts)), torch.tensor(labels)
                    ).backward()
                    optimizer.step()
                save_model(network, folder)
        return str(folder)

    return folder_of


@pytest.fixture(scope="session")
def bert_folder(trained_folder):
    return trained_folder(TINY_BERT, 5e-4, 4)


@pytest.fixture(scope="session")
def cnn_folder(trained_folder):
    return trained_folder("cnn", 3e-3, 4)


@pytest.fixture(scope="session")
def tiny_gpt(tmp_path_factory):
    """The folder of a random left-to-right model whose tokenizer, like GPT-2's, splits rare words."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
    from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

    folder = tmp_path_factory.mktemp("gpt")
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=900, special_tokens=["<s>"], initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([text for text, _ in demo_rows("train")], trainer)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="<s>").save_pretrained(folder)
    sizes = {"vocab_size": 900, "n_positions": 128, "n_embd": 16, "n_layer": 1, "n_head": 2}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = GPT2Config(**sizes, initializer_range=0.3, bos_token_id=0, eos_token_id=0)
        GPT2LMHeadModel(config).save_pretrained(folder)
    return str(folder)
