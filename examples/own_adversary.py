"""An adversary of your own: it leaves out words at random, and more of them as the run goes on."""

import random

from attacktrain import Trainer, TrainingArgs
from attacktrain.training.adversaries import Adversary


class WordDropout(Adversary):
    name = "word-dropout"

    def __init__(self):
        self.steps = 0

    def begin_step(self, step, upcoming):
        self.steps += 1

    def perturb(self, batch, gradient):
        rate = min(0.3, 0.05 * self.steps)
        return [" ".join(word for word in text.split() if random.random() > rate) or text for text in batch.texts]

    def state_dict(self):
        return {"steps": self.steps}

    def load_state_dict(self, state):
        self.steps = state["steps"]


if __name__ == "__main__":
    args = TrainingArgs(num_epochs=2, num_eval_adv_examples=20)
    print(Trainer("cnn", None, "synonyms", "demo", training_args=args, adversary=WordDropout()).train().robust_accuracy)
