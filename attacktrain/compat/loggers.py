"""`textattack.loggers`: results in TextAttack's files. Unlike `--output`, a log replaces a file of its name."""

from __future__ import annotations

import csv
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from attacktrain.compat import metrics
from attacktrain.compat.attack_results import AttackResult, style_of
from attacktrain.compat.shared import AttackedText
from attacktrain.compat.support import dropped
from attacktrain.data import spreadsheet_safe
from attacktrain.errors import UsageError
from attacktrain.messages import terminal_safe
from attacktrain.reporting import terminal

Rows = Sequence[Sequence[Any]]
CSV_COLUMNS = (
    *("original_text", "perturbed_text", "original_score", "perturbed_score", "original_output", "perturbed_output"),
    *("ground_truth_output", "num_queries", "result_type"),
)
# Scripts read the JSON summary by these keys.
_SUMMARY = {
    "successful_attacks": "Number of successful attacks:",
    "failed_attacks": "Number of failed attacks:",
    "skipped_attacks": "Number of skipped attacks:",
    "errored_attacks": "Number of errored attacks:",
    "original_accuracy": "Original accuracy:",
    "attack_accuracy_perc": "Accuracy under attack:",
    "attack_success_rate": "Attack success rate:",
    "avg_word_perturbed_perc": "Average perturbed word %:",
    "avg_word_perturbed": "Average num. words per input:",
    "avg_num_queries": "Avg num queries:",
    "avg_original_perplexity": "Average Original Perplexity:",
    "avg_attack_perplexity": "Average Attack Perplexity:",
    "avg_attack_use_score": "Average Attack USE Score:",
}
_PERCENTAGES = ("original_accuracy", "attack_accuracy_perc", "attack_success_rate", "avg_word_perturbed_perc")


class Logger:
    def log_attack_result(self, result: AttackResult) -> None:
        pass

    def log_summary_rows(self, rows: Rows, title: str, window_id: str | None = None) -> None:
        pass

    def flush(self) -> None:
        pass

    def close(self) -> None:
        self.flush()


class _ToFile(Logger):
    filename: str
    _started = False

    @contextmanager
    def opened(self, replace: bool | None = None) -> Iterator[IO[str]]:
        """By default the first write replaces the file, and later ones add to it."""
        path = Path(self.filename)
        if replace is None:
            replace = not self._started
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("w" if replace else "a", encoding="utf-8", errors="backslashreplace", newline="") as file:
                yield file
        except OSError as error:
            raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another place for the log.") from None
        self._started |= replace


def _csv_row(result: AttackResult, color_method: str | None) -> dict[str, Any]:
    old, new = result.original_result, result.perturbed_result
    texts = (text.replace("\n", AttackedText.SPLIT_TOKEN) for text in result.diff_color(color_method))
    rest = (old.ground_truth_output, result.num_queries, type(result).__name__.removesuffix("AttackResult"))
    return dict(zip(CSV_COLUMNS, (*texts, old.score, new.score, old.output, new.output, *rest)))


class CSVLogger(_ToFile):
    def __init__(self, filename: str = "results.csv", color_method: str | None = "file") -> None:
        style_of(color_method)
        self.filename, self.color_method = filename, color_method
        self.row_list: list[dict[str, Any]] = []
        self._written = 0

    @property
    def df(self) -> Any:
        import pandas

        return pandas.DataFrame(self.row_list, columns=CSV_COLUMNS)

    def log_attack_result(self, result: AttackResult) -> None:
        self.row_list.append(_csv_row(result, self.color_method))

    def flush(self) -> None:
        rows = [map(spreadsheet_safe, row.values()) for row in self.row_list[self._written :]]
        with self.opened() as file:
            csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(rows if self._started else [CSV_COLUMNS, *rows])
        self._written = len(self.row_list)


class FileLogger(_ToFile):
    def __init__(self, filename: str = "", stdout: bool = False, color_method: str | None = "ansi") -> None:
        self.filename, self.stdout, self.color_method, self.num_results = filename, stdout, color_method, 0

    def _write(self, text: str) -> None:
        if self.stdout or not self.filename:
            print(text, end="\n\n")
        else:
            with self.opened() as file:
                print(text, end="\n\n", file=file)

    def log_attack_result(self, result: AttackResult) -> None:
        self.num_results += 1
        text = result.__str__(self.color_method)
        text = text if self.color_method == "ansi" else terminal_safe(text, keep_newlines=True)
        self._write(f"{'-' * 45} Result {self.num_results} {'-' * 45}\n{text}")

    def log_summary_rows(self, rows: Rows, title: str, window_id: str | None = None) -> None:
        self._write(f"{title}\n{terminal.table([[name, str(value)] for name, value in rows])}")


class JsonSummaryLogger(_ToFile):
    def __init__(self, filename: str = "results_summary.json") -> None:
        self.filename = filename
        self.json_dictionary: dict[str, Any] = {}

    def log_summary_rows(self, rows: Rows, title: str, window_id: str | None = None) -> None:
        self.json_dictionary[title] = _numbers(rows)
        with self.opened(replace=True) as file:
            json.dump(self.json_dictionary, file, indent=4, default=lambda value: value.tolist())


def _numbers(rows: Rows) -> dict[str, Any]:
    values = {name: float(value[:-1]) if str(value).endswith("%") else value for name, value in rows}
    return {name: None if isinstance(v, float) and math.isnan(v) else v for name, v in values.items()}


class WeightsAndBiasesLogger(Logger):
    """The arguments are those of `wandb.init`."""

    def __init__(self, **settings: Any) -> None:
        try:
            import wandb
        except ImportError:
            raise UsageError("Logging to Weights & Biases needs it: pip install 'attacktrain[wandb]'.") from None
        self._wandb, self._run = wandb, wandb.init(**settings)
        self._rows: list[list[str]] = []

    def log_attack_result(self, result: AttackResult) -> None:
        self._rows.append([str(value) for value in _csv_row(result, "file").values()])

    def log_summary_rows(self, rows: Rows, title: str, window_id: str | None = None) -> None:
        self._run.summary.update(_numbers(rows))

    def close(self) -> None:
        self._run.log({"results": self._wandb.Table(columns=list(CSV_COLUMNS), data=self._rows)})
        self._run.finish()


VisdomLogger = dropped("Visdom logging", "Use log_to_wandb, or the page that `attacktrain eval --report` writes.")


class AttackLogManager:
    """`extra_metrics` are the user's, by name. `quality_metrics` join the usual rows of the summary."""

    def __init__(
        self, extra_metrics: Mapping[str, metrics.Metric] | None = None, quality_metrics: Sequence[metrics.Metric] = ()
    ) -> None:
        self.loggers: list[Logger] = []
        self.results: list[AttackResult] = []
        self.metrics, self._quality = extra_metrics or {}, quality_metrics

    def add(self, logger: Logger) -> None:
        """Finds out now, and not after the attack, whether its file can be written."""
        if isinstance(logger, _ToFile) and logger.filename:
            with logger.opened(replace=False):
                pass
        self.loggers.append(logger)

    def log_result(self, result: AttackResult) -> None:
        self.results.append(result)
        for logger in self.loggers:
            logger.log_attack_result(result)
            logger.flush()

    def log_summary(self) -> None:
        usual = (metrics.AttackSuccessRate(), metrics.WordsPerturbed(), metrics.AttackQueries(), *self._quality)
        found = {key: value for metric in usual for key, value in metric.calculate(self.results).items()}
        found |= {key: f"{found[key]}%" for key in _PERCENTAGES}
        rows = [[name, found[key]] for key, name in _SUMMARY.items() if key in found]
        rows += [[name, metric.calculate(self.results)] for name, metric in self.metrics.items()]
        for logger in self.loggers:
            logger.log_summary_rows(rows, "Attack Results", "attack_results_summary")

    def close(self) -> None:
        for logger in self.loggers:
            logger.close()
