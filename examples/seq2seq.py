"""Train a translator against an attack, then attack the saved model with Morpheus."""

from transformers import AutoTokenizer, T5Config, T5ForConditionalGeneration

from attacktrain import Attacker, Trainer, TrainingArgs

rows = [
    ("A small dog runs across the field.", "Ein kleiner Hund rennt über das Feld."),
    ("Two children play in the garden.", "Zwei Kinder spielen im Garten."),
    ("An old man reads a thick book.", "Ein alter Mann liest ein dickes Buch."),
]
test = [
    ("Two children read a book.", "Zwei Kinder lesen ein Buch."),
    ("An old man runs in the garden.", "Ein alter Mann rennt im Garten."),
]

# A T5 small enough to learn three rows in seconds. For real work, pass "google-t5/t5-small" and no tokenizer.
tokenizer = AutoTokenizer.from_pretrained("google-t5/t5-small").train_new_from_iterator(rows, vocab_size=200)
sizes = {"d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 1, "num_heads": 2, "dropout_rate": 0.0}
model = T5ForConditionalGeneration(T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, **sizes))

args = TrainingArgs(
    num_epochs=1, num_clean_epochs=0, per_device_train_batch_size=3, learning_rate=2e-2, output_dir="runs/seq2seq"
)
options = {"tokenizer": tokenizer, "test_dataset": test, "source_prefix": "in German: ", "max_length": 48}
trainer = Trainer(model, "seq2seq", "synonyms", rows * 30, rows, args, **options)
summary = trainer.train()
print(f"BLEU: {summary['clean_bleu']:.1f} clean, {summary['robust_bleu']:.1f} attacked")

for result in Attacker("morpheus", test, model="runs/seq2seq/best_model").attack_dataset():
    print(f"{result.status}: {result.perturbed} -> {result.perturbed_output}")
