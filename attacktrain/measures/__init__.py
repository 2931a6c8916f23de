"""How a model is calibrated, aimed at, scored and tabulated."""

from attacktrain.measures.base import Measure, Trial
from attacktrain.measures.figures import Figure, Figures

__all__ = ["Figure", "Figures", "Measure", "Trial"]
