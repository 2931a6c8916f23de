"""Result records, the files that hold them, and their display."""

from attacktrain.reporting.result_files import read_results
from attacktrain.reporting.results import AttackResult, Change

__all__ = ["AttackResult", "Change", "read_results"]
