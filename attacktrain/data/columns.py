"""Which columns of a table are the text, and which is the label."""

import shlex
from collections.abc import Collection, Sequence
from typing import NamedTuple

import pyarrow as pa

from attacktrain.data import names
from attacktrain.data.names import is_date, is_number, is_sentence, is_share, plain
from attacktrain.data.options import DataOptions
from attacktrain.data.table import SAMPLE_ROWS, Table, spell
from attacktrain.errors import UsageError
from attacktrain.messages import listing
from attacktrain.task_specs import spec_of

__all__ = ["Columns", "choose_columns"]

YES, NO, UNRATED = (
    ("1", "1.0", "true", "yes"),
    ("0", "0.0", "false", "no"),
    ("-1", "-1.0", "-100", "-100.0", "", "na", "n/a", "#n/a", "nan", "null"),
)
ANSWERS = frozenset((*YES, *NO, *UNRATED))


class YesNoColumns(UsageError):
    """No column is the label, and all that could be hold only yes and no."""

    def __init__(self, message: str, columns: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.columns = list(columns)


class Columns(NamedTuple):
    text_columns: tuple[str, ...]
    label_column: str | None


def choose_columns(table: Table, options: DataOptions | None = None) -> Columns:
    """What the options name; else the usual names; else what the cells leave no doubt about."""
    options = options or DataOptions()
    if not len(table):
        raise UsageError(f"{table.name} has no rows.")
    if len(set(table.columns)) < len(table.columns):
        raise UsageError(f"{table.name} repeats a column name: {listing(table.columns)}. Rename one.")
    texts = tuple(find_column(table, column, "--text-column") for column in options.text_columns or ())
    label = None if options.label_column is None else find_column(table, options.label_column, "--label-column")
    if label in texts or len(set(texts)) < len(texts):
        raise UsageError("--text-column and --label-column name one column twice. Give each column once.")
    chooser = _Chooser(table, options)
    if table.layout is not None:
        texts = texts or tuple(column for column in table.layout[0] if column != label)
        label = label or table.layout[1]
    label = label or chooser.named_label(taken=texts)
    texts = texts or chooser.texts(label)
    return Columns(texts, label or chooser.remaining_label(taken=texts))


def find_column(table: Table, wanted: str | int, flag: str) -> str:
    if wanted in table.columns:
        return str(wanted)
    alike = [column for column in table.columns if plain(column) == plain(wanted)]
    if len(alike) == 1 and isinstance(wanted, str) and not is_number(wanted):
        return alike[0]
    if str(wanted).strip().isdecimal() and int(wanted) < len(table.columns):
        return table.columns[int(wanted)]
    raise UsageError(
        f"{table.name} has no column {wanted!r}. Its columns are {listing(table.columns, 30)}; "
        f"give {flag} one of these, or a position from 0."
    )


class _Chooser:
    def __init__(self, table: Table, options: DataOptions) -> None:
        self.table, self.options = table, options
        self.generating = spec_of(options.task).generative
        self.label_needed = options.labelled and not spec_of(options.task).label_optional
        head = table.arrow.slice(0, SAMPLE_ROWS).to_pydict()
        cells = {name: [cell for cell in map(spell, values) if cell and cell.strip()] for name, values in head.items()}
        self.cells = {name: values for name, values in cells.items() if values and not self._is_index(name, values)}
        self.worded = [
            name
            for name, values in self.cells.items()
            if not pa.types.is_nested(table.arrow[name].type) and sum(map(is_number, values)) < len(values) / 2
        ]
        self.prose = [name for name in self.worded if self._is_prose(self.cells[name])]

    def _is_index(self, name: str, cells: list[str]) -> bool:
        """Row numbers, ids and dates, which are never taken for the text or the label unless they are named so."""
        if names.INDEX.fullmatch(plain(name).replace(":", "")) or sum(map(is_date, cells)) > 0.8 * len(cells):
            return True
        unnamed_first = name in ("", "0") and len(self.table.columns) > 2
        return unnamed_first and all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)

    @staticmethod
    def _is_prose(cells: list[str]) -> bool:
        return sum(map(is_sentence, cells)) >= len(cells) / 3 and len(set(cells)) > min(len(cells) / 4, 20)

    def _yes_no(self, columns: Collection[str]) -> list[str]:
        """A few stray cells do not hide such a column: they are refused later, with their row."""

        def fits(cells: list[str]) -> bool:
            others = [cell for cell in cells if cell.strip().lower() not in ANSWERS]
            shares = [float(cell.replace(",", ".")) for cell in others if is_share(cell)]
            return set(shares) <= {0, 1} and len(others) - len(shares) <= len(cells) / 10

        return [name for name in columns if fits(self.cells[name])]

    def _is_id(self, name: str) -> bool:
        return names.ID.fullmatch(name) is not None and not self._yes_no([name])

    def _called(self, known: Collection[str], taken: Collection[str | None]) -> list[str]:
        return [name for name in self.table.columns if plain(name) in known and name not in taken]

    def _doubt(self, what: str, flag: str, candidates: Collection[str]) -> UsageError:
        return UsageError(
            f"{self.table.name}: cannot tell which column is the {what}, of "
            f"{listing(candidates or self.table.columns, 30)}. Pass {flag} with a name or a position from 0."
            + (self._on_separators() if len(self.table.columns) == 1 else "")
        )

    def _on_separators(self) -> str:
        if not self.table.separator:
            return ""
        return (
            " If a space parts each line's label from its text, pass --separator space; name any other mark likewise."
        )

    def named_label(self, taken: tuple[str, ...]) -> str | None:
        if self.generating:
            groups = [names.TARGETS] if spec_of(self.options.task).label_optional else [names.TARGETS, names.LABELS]
        elif spec_of(self.options.task).has_label_sets and len(self._yes_no(self.cells)) > 1:
            groups = [names.LABELS]  # A `score` or a `category` beside such columns may be anything.
        elif self.options.task is None:
            groups = [names.LABELS, names.OTHER_LABELS | names.TARGETS]
        else:
            groups = [names.LABELS, names.OTHER_LABELS, names.TARGETS]
        for group in groups:
            found = self._called(group, taken)
            if len(found) == 1:
                return found[0]
            if found and self.options.labelled:
                raise self._doubt("label", "--label-column", found)
        return None

    def texts(self, label: str | None) -> tuple[str, ...]:
        for pair in names.TEXT_PAIRS:
            first, second = (self._called({name}, [label]) for name in pair)
            if len(first) == len(second) == 1:
                return first[0], second[0]
        if len(exact := self._called({"text", "data.text"}, [label])) == 1:
            return (exact[0],)
        prose = [name for name in self.prose if name != label]
        worded = [name for name in self.worded if name != label and not self._is_id(name)]
        candidates = prose or self._called(names.TEXTS, [label]) or worded
        if len(candidates) == 1:
            return (candidates[0],)
        if len(prose) == 2 and not self.table.has_header:
            if self.generating and label is None:
                return (prose[0],)
            if len(self.cells) == 3:
                return tuple(prose)
        raise self._doubt("text", "--text-column (A,B for a pair)", candidates)

    def remaining_label(self, taken: tuple[str, ...]) -> str | None:
        if not self.label_needed and (self.table.has_header or not self.generating):
            return None
        left = [name for name in self.cells if name not in taken and (name in self.prose) == self.generating]
        unnumbered = [name for name in left if not self._is_id(name)]
        if len(self._yes_no(unnumbered)) > 1:
            left = unnumbered
        elif unnumbered:
            left = [name for name in left if name in unnumbered or len(set(self.cells[name])) < len(self.cells[name])]
        if len(left) == 1:
            return left[0]
        if not self.label_needed:
            return None
        if len(left) > 1 and self._yes_no(left) == left:
            raise YesNoColumns(
                f"{self.table.name} is multi-label data, with a yes/no column for each of {listing(left)}. "
                "Pass --task multi-label, or choose one column with --label-column.",
                left,
            )
        if len(self.table.columns) == len(taken):
            raise UsageError(
                f"{self.table.name} has no label column beside {listing(taken)}. Add one (--label-column names it), "
                f"or pass --task causal-lm to model plain text.{self._on_separators()}"
            )
        doubt = self._doubt("label", "--label-column", left)
        shares = [name for name in left if self._yes_no([name]) or all(map(is_share, self.cells[name]))]
        if len(shares) > 1:
            listed = shlex.quote(",".join(shares))
            raise UsageError(f"{doubt.args[0]} For a column a label, pass --task multi-label --label-column {listed}")
        raise doubt
