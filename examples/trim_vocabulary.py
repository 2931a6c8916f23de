"""Shrink a model and its tokenizer to a corpus, train the result, and open it with plain transformers."""

from transformers import AutoModelForSequenceClassification, AutoTokenizer

from attacktrain import Trainer, TrainingArgs, trim_vocabulary
from attacktrain.data import load_examples
from attacktrain.text.lexicon import load_lexicon

name = "google/bert_uncased_L-2_H-128_A-2"
model, tokenizer = AutoModelForSequenceClassification.from_pretrained(name), AutoTokenizer.from_pretrained(name)
rows = load_examples("demo", split="train").sample(24)

# With the lexicon, the words that an attack will put in keep their own tokens too.
small_model, small_tokenizer = trim_vocabulary(model, tokenizer, rows, lexicon=load_lexicon())

args = TrainingArgs(num_epochs=2, output_dir="runs/trimmed")
Trainer(small_model, attack="synonyms", train_dataset=rows, training_args=args, tokenizer=small_tokenizer).train()

saved = AutoModelForSequenceClassification.from_pretrained("runs/trimmed/best_model")
print(f"{model.num_parameters():,} parameters before, {saved.num_parameters():,} after")
