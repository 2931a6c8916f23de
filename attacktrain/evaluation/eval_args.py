"""The settings of `evaluate`. This file imports nothing heavy, so that `--help` is instant."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from attacktrain.errors import UsageError
from attacktrain.filters import options as filter_options
from attacktrain.options import documented, option

__all__ = ["EvalArgs"]


@documented
@dataclass(kw_only=True)
class EvalArgs:
    """The settings of `evaluate`, and the flags of `eval`."""

    num_examples: int = option(
        500,
        "score a seeded sample of this many rows (of a filter: harmful ones, and as many harmless); -1 for all",
        aliases=("-n",),
    )
    query_budget: int | None = option(
        None, "the most texts that one attack may ask about one row (default: the suite's; else none)", aliases=("-q",)
    )
    keep_seen_rows: bool = option(False, "also score the rows that a model was trained or chosen on")
    precision: str = option("fp32", "of the searches: fp32 (exact), auto, bf16, fp16 or int8")
    random_seed: int = option(765, "seeds the sample and each row's search")
    device: str | None = option(None, "cpu, cuda, cuda:N or mps, for models given by name (default: the fastest)")
    validity: bool = option(True, "judge whether each success keeps the meaning")
    validity_encoder: str = option("sentence-transformers/all-MiniLM-L6-v2", "measures similarity", metavar="MODEL")
    validity_language_model: str = option("distilbert/distilgpt2", "measures perplexity", metavar="MODEL")
    nli_model: str = option("cross-encoder/nli-MiniLM2-L6-H768", "finds contradictions", metavar="MODEL")
    fail_under: float | None = option(None, "exit 1 if a model's robust accuracy, or a filter's recall, is below this")
    max_changed: float | None = option(
        None, "exit 1 if the last model answers more than this share of clean rows unlike the first", metavar="SHARE"
    )
    cases: Any = option(None, "replay these cases with no search; --fail-under then tests each kind", str, "FILE")
    max_new_failures: int | None = option(None, "exit 1 if more cases of one kind newly fail on the last model")
    group_by: str | None = option(None, "also give the figures for each value of this column", metavar="COLUMN")
    each_attack: bool = option(False, "run each attack on all rows, not only on the survivors of the last")
    save_cases: str | None = option(None, "keep the failures in this new .jsonl, .csv or .tsv file", metavar="FILE")
    save_changes: str | None = option(None, "list the rows on which the first and last model differ", metavar="FILE")
    junit: str | None = option(None, "write each gate to this .xml file, for a CI server", metavar="FILE")
    table: str | None = option(
        None, "write models by attacks to .md, .csv or .tex files; implies --each-attack", metavar="A[,B]", joins=True
    )
    report: str | None = option(None, "write a report to this .html file", metavar="FILE")
    output_dir: str | None = option(
        None, "keep each attack's results in this folder", aliases=("--output",), metavar="DIR"
    )
    resume: bool = option(False, "continue the evaluation in the output folder")
    silent: bool = option(False, "show no progress bars and no summary")
    positive_class: int | str | None = filter_options.positive_class()
    false_positive_rate: float | None = filter_options.false_positive_rate()
    threshold: float | None = filter_options.threshold()
    calibration_dataset: Any = option(None, filter_options.CALIBRATION_HELP, str, "DATA")

    def __post_init__(self) -> None:
        filter_options.check(self)
        if self.num_examples < -1 or self.num_examples == 0:
            raise UsageError(f"--num-examples takes a count from 1, or -1 for every row, not {self.num_examples}.")
        if self.query_budget is not None and self.query_budget < 1:
            raise UsageError(f"--query-budget must be above 0, not {self.query_budget}.")
        if self.fail_under is not None and not 0 <= self.fail_under <= 1:
            raise UsageError(f"--fail-under is a fraction from 0 to 1, such as 0.4, not {self.fail_under}.")
        if self.resume and not self.output_dir:
            raise UsageError("--resume continues an evaluation's folder. Name it with --output-dir.")
        if self.report is not None and not str(self.report).lower().endswith((".html", ".htm")):
            raise UsageError(f"The report is a web page, so its name must end in .html, and {self.report} does not.")
        if self.max_changed is not None and not 0 <= self.max_changed <= 1:
            raise UsageError(f"--max-changed is a fraction from 0 to 1, such as 0.03, not {self.max_changed}.")
        if self.max_new_failures is not None and (self.cases is None or self.max_new_failures < 0):
            raise UsageError("--max-new-failures takes a count from 0, and needs --cases.")
        if self.keep_seen_rows and (self.fail_under is not None or self.max_changed is not None):
            raise UsageError("A gate takes only rows that are new to the model. Leave out --keep-seen-rows.")
        for judge in ("validity_encoder", "validity_language_model", "nli_model"):
            if not self.validity and getattr(self, judge) != getattr(EvalArgs, judge):
                raise UsageError(f"--{judge.replace('_', '-')} judges validity, which is turned off. Leave it out.")
        if self.junit and self.fail_under is None and self.max_changed is None and self.max_new_failures is None:
            raise UsageError("--junit writes the gates. Set one: --fail-under, --max-changed or --max-new-failures.")
        rows = (".jsonl", ".csv", ".tsv")
        files = [("--save-cases", self.save_cases, rows), ("--save-changes", self.save_changes, rows)]
        for flag, name, endings in (*files, *(("--table", name, (".md", ".csv", ".tex")) for name in self.tables)):
            if name is not None and not str(name).lower().endswith(endings):
                raise UsageError(f"The name of {flag} must end in {', '.join(endings)}, and {name} does not.")

    @property
    def tables(self) -> list[str]:
        return str(self.table).split(",") if self.table else []
