"""A task of your own: classification with the focal loss, scored by the mean recall of the classes."""

import torch

from attacktrain import Trainer, TrainingArgs
from attacktrain.tasks import Classification


class Focal(Classification):
    metric = "balanced_accuracy"

    def losses(self, logits, targets):
        plain = torch.nn.functional.cross_entropy(logits, targets, reduction="none")
        return (1 - torch.exp(-plain)) ** 2 * plain

    def metrics(self, predictions, targets):
        hits = [[p == t for p, t in zip(predictions, targets) if t == label] for label in set(targets)]
        recalls = [sum(own) / len(own) for own in hits]
        return super().metrics(predictions, targets) | {self.metric: sum(recalls) / len(recalls)}

    def attacked_metrics(self, network, results):
        answers = [None if result.status == "errored" else result.perturbed_output for result in results]
        return self.metrics(answers, [result.label for result in results])


if __name__ == "__main__":
    args = TrainingArgs(num_epochs=2, num_eval_adv_examples=20)
    print(Trainer("cnn", Focal(), "synonyms", "demo", training_args=args).train().robust_accuracy)
