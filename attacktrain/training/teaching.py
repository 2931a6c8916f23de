"""Training rows without labels: a teacher's scores are their targets."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from attacktrain.data import Examples
from attacktrain.data.unlabelled import joined
from attacktrain.errors import UsageError
from attacktrain.evaluation.comparison import in_terms_of
from attacktrain.label_names import label_key
from attacktrain.measures.answers import Answerer
from attacktrain.messages import listing
from attacktrain.models.networks.network import Network, to_device
from attacktrain.models.victims.loading import load_victim
from attacktrain.models.victims.victims import Victim
from attacktrain.tasks import Task
from attacktrain.training.batches import Batch

_WEIGHT_OF_KEEPING = 8


@dataclass
class SoftTargets:
    """For the training rows from `start` on. A regressor or a tagger has no `logits`, only labels."""

    start: int
    logits: np.ndarray | None
    is_pending: bool = False
    """The teacher is the run's own clean model, which has yet to be trained."""
    keeps_answers: bool = False
    """The teacher is the model as it came, so the aim is to change as few of its answers as may be."""

    def anchors(self, batch: Batch, logits: torch.Tensor) -> torch.Tensor:
        """The consistency loss's targets: the teacher's logits where answers are to be kept, since `logits` drift."""
        if not self.keeps_answers or self.logits is None or batch.rows is None:
            return logits
        positions = batch.rows - self.start
        taught = to_device(self.logits[positions.clip(min=0)], logits.device)
        return torch.where(to_device(positions >= 0, logits.device)[:, None], taught, logits)

    def correction(self, task: Task, batch: Batch, logits: torch.Tensor | None) -> torch.Tensor | None:
        """Added to a batch's loss, it replaces the taught rows' loss by their KL divergence from the teacher."""
        if self.logits is None or logits is None or batch.rows is None or not (batch.rows >= self.start).any():
            return None
        places = np.flatnonzero(batch.rows >= self.start)
        student = logits[to_device(places, logits.device)]
        taught = to_device(self.logits[batch.rows[places] - self.start], logits.device)
        if task.spec.has_classes:
            soft = functional.kl_div(student.log_softmax(1), taught.softmax(1), reduction="none").sum(1)
        else:
            ours, theirs = (torch.stack([margins, -margins]) for margins in (student, taught))
            soft = functional.kl_div(functional.logsigmoid(ours), theirs.sigmoid(), reduction="none").sum(0).mean(1)
        hard = task.losses(student, to_device(batch.targets[places], logits.device))  # type: ignore[attr-defined]
        weight = _WEIGHT_OF_KEEPING if self.keeps_answers else 1
        return (weight * soft - hard).sum() / len(logits)


def load_teacher(teacher: Any, student: Victim, device: str | None) -> Victim:
    victim = load_victim(teacher, task=student.task, device=device)
    ours, theirs = ({label_key(name) for name in model.label_names or ()} for model in (student, victim))
    is_numbered = any(all(name.isdigit() for name in names) for names in (ours, theirs))
    if victim.num_outputs != student.num_outputs or (ours != theirs and not is_numbered):
        raise UsageError(
            f"The teacher has the labels {listing(victim.label_names or range(victim.num_outputs))}, and the model has "
            f"{listing(student.label_names or range(student.num_outputs))}. Choose a --teacher with the same."
        )
    return victim


def taught(rows: Examples, teacher: Victim, student: Victim, task: Task) -> tuple[Examples, np.ndarray | None]:
    """The rows with the teacher's answers as labels, and its logits, both in the student's terms."""
    asked, texts = Answerer(teacher, teacher.record), [text for text, _ in rows]
    is_soft = (task.spec.has_classes or task.spec.has_label_sets) and teacher.gives_scores and hasattr(task, "losses")
    logits = teacher.logits(texts) if is_soft else None
    answers = asked.answers(texts) if logits is None else asked.from_logits(logits)
    labelled = Answerer(student, student.record).labelled_with(rows, in_terms_of(student, teacher, answers))
    if logits is None:
        return labelled, None
    columns = list(range(logits.shape[1]))
    if task.spec.has_classes:
        order = in_terms_of(teacher, student, columns)
    else:
        (order,) = in_terms_of(student, teacher, [columns])
    return labelled, logits[[answer is not None for answer in answers]][:, order].astype(np.float32)


def retaught(train: Examples, targets: SoftTargets, network: Network, task: Task) -> tuple[Examples, Any]:
    """`train` with the answers of the network as it is now, and their logits."""
    victim = task.victim(network, "fp32")
    rows, logits = taught(train[targets.start :], victim, victim, task)
    return replace(train, label_array=joined(train[: targets.start], rows, same_source=True).label_array), logits
