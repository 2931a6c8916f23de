"""Train a language model on prompts and completions, with a metric of your own."""

from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

from attacktrain import Trainer, TrainingArgs

ANSWERS = {"A young dog is a": " puppy", "A baby cat is a": " kitten", "A little sheep is a": " lamb"}
rows = [{"prompt": prompt, "completion": completion} for prompt, completion in ANSWERS.items()]

# A GPT-2 small enough for seconds. For real work, pass "distilbert/distilgpt2" and no tokenizer.
corpus = [*ANSWERS, *ANSWERS.values()]
tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2").train_new_from_iterator(corpus, vocab_size=300)
ids = {"vocab_size": len(tokenizer), "bos_token_id": tokenizer.eos_token_id, "eos_token_id": tokenizer.eos_token_id}
model = GPT2LMHeadModel(GPT2Config(n_embd=32, n_layer=1, n_head=2, **ids))


def next_token_accuracy(prediction):
    guesses, labels = prediction.predictions[:, :-1], prediction.label_ids[:, 1:]  # Both come unshifted.
    return {"next_token_accuracy": (guesses == labels)[labels != -100].mean()}


trainer = Trainer(
    model,
    "causal-lm",
    "synonyms",
    rows * 10,
    rows,
    TrainingArgs(num_epochs=2, per_device_train_batch_size=3, learning_rate=1e-2, output_dir="runs/causal-lm"),
    tokenizer=tokenizer,
    compute_metrics=next_token_accuracy,
    preprocess_logits_for_metrics=lambda logits, labels: logits.argmax(-1),  # One number a token is kept.
)
last = trainer.train()["epochs"][-1]
print({name: round(last[name], 2) for name in ("clean_perplexity", "quick_perplexity", "next_token_accuracy")})
