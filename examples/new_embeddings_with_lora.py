"""Give a model a new tokenizer, and train only its embeddings, its head and a LoRA adapter."""

from transformers import AutoModelForSequenceClassification, AutoTokenizer

from attacktrain import Trainer, TrainingArgs, replace_vocabulary
from attacktrain.data import load_examples

name = "google/bert_uncased_L-2_H-128_A-2"
model, tokenizer = AutoModelForSequenceClassification.from_pretrained(name), AutoTokenizer.from_pretrained(name)
rows = load_examples("demo", split="train").sample(24)

own_tokenizer = tokenizer.train_new_from_iterator([text for text, _ in rows], vocab_size=500)
model, tokenizer = replace_vocabulary(model, tokenizer, own_tokenizer)

args = TrainingArgs(num_epochs=2, lora_rank=4, embeddings="trainable", output_dir="runs/lora")
trainer = Trainer(model, attack="synonyms", train_dataset=rows, training_args=args, tokenizer=tokenizer)
trainer.train()
trainer.model.print_trainable_parameters()

# The adapter is merged into the saved model, which needs neither peft nor the base.
AutoModelForSequenceClassification.from_pretrained("runs/lora/best_model")
