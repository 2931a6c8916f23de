"""A training method of your own: adversarial rows are taught by an average of the model's recent weights."""

import copy

from attacktrain import Trainer, TrainingArgs
from attacktrain.training.methods import Method


class MeanTeacher(Method):
    name = "mean-teacher"
    search = "gradient"

    def __init__(self, decay=0.9):
        self.decay = decay

    def setup(self, model):
        self.teacher = copy.deepcopy(model).eval().requires_grad_(False)

    def losses(self, step):
        yield step.loss(step.batch)
        if edited := step.adversarial_batch():
            taught, answered = step.pass_of(self.teacher, step.batch), step.loss_and_pass(edited)[1]
            yield step.alpha * step.task.divergence(step.network, taught, answered, step.batch.targets)

    def after_step(self, model):
        for average, weight in zip(self.teacher.parameters(), model.parameters()):
            average.lerp_(weight.detach(), 1 - self.decay)

    def state_dict(self):
        return self.teacher.state_dict()

    def load_state_dict(self, state):
        self.teacher.load_state_dict(state)


if __name__ == "__main__":
    args = TrainingArgs(method=MeanTeacher(), num_epochs=2, num_eval_adv_examples=20)
    print(Trainer("cnn", None, "synonyms", "demo", training_args=args).train().robust_accuracy)
