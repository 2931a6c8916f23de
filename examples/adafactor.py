"""Train with Adafactor under options of your own. For its defaults, `TrainingArgs(optimizer="adafactor")` is enough."""

from attacktrain import Adafactor, Trainer, TrainingArgs
from attacktrain.data import load_examples
from attacktrain.training.adafactor import default_factor_map
from attacktrain.training.optimizer import linear_schedule


class AdafactorTrainer(Trainer):
    def get_optimizer_and_scheduler(self, model, num_training_steps):
        optimizer = Adafactor(
            model.named_parameters(),
            lr=2e-2,
            beta1=0.9,
            min_dim_size_to_factor=32,
            factor_map=default_factor_map(model),  # A convolution has three axes, so it needs a rule.
        )
        return optimizer, linear_schedule(optimizer, 0.1, num_training_steps)


rows = load_examples("demo", split="train").sample(40)
args = TrainingArgs(num_epochs=2, per_device_train_batch_size=8, output_dir="runs/adafactor")
summary = AdafactorTrainer("cnn", attack="synonyms", train_dataset=rows, training_args=args).train()
print("clean loss by epoch:", [round(epoch["clean_loss"], 3) for epoch in summary["epochs"]])
