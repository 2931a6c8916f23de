"""Train a model that predicts a number against an attack, and score it clean and attacked."""

from attacktrain import Trainer, TrainingArgs, build_attack

STARS = {"awful": 0.5, "dull": 1.5, "decent": 3.0, "good": 4.0, "wonderful": 5.0}
rows = [(f"the {thing} is {word}", stars) for word, stars in STARS.items() for thing in ("film", "plot", "cast")]
held_out = [(f"the music is {word}", stars) for word, stars in STARS.items()]

trainer = Trainer(
    "cnn",
    "regression",
    build_attack("synonyms", margin=1.5),  # An attack succeeds when the answer is more than 1.5 stars off.
    rows,
    held_out,
    TrainingArgs(num_epochs=4, per_device_train_batch_size=4, output_dir="runs/regression"),
)
summary = trainer.train()
print({name: round(value, 2) for name, value in summary.items() if name.endswith(("_pearson", "_spearman"))})
