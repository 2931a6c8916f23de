"""What an attack tries to make the victim do."""

from attacktrain.attacks.goals.classification import Untargeted
from attacktrain.attacks.goals.regression import RegressionError

__all__ = ["RegressionError", "Untargeted"]
