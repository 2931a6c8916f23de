"""Serving: a model's record and weights as a callable. It imports nothing of training, data or attacks."""

from attacktrain.serving.base import Pipeline
from attacktrain.serving.loading import pipeline

__all__ = ["Pipeline", "pipeline"]
