"""`textattack.search_methods`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from attacktrain.attacks import Probe, Scored, Search, searches
from attacktrain.attacks.probe import StopSearch
from attacktrain.compat.attack_results import GoalFunctionResult, GoalFunctionResultStatus
from attacktrain.compat.goal_functions import GoalFunction, raw
from attacktrain.compat.shared import AttackedText
from attacktrain.compat.support import Adapter, Theirs, dropped, no_effect, overrides, ready_made
from attacktrain.engine import Job, run_all, timed
from attacktrain.reporting.terminal import warn
from attacktrain.text import Content, Text


class SearchMethod(Theirs):
    """`perform_search` blocks on each answer, so a subclass runs one example at a time."""

    is_black_box = True
    goal_function: GoalFunction
    _example: _Example

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        if self.part is None:
            raise NotImplementedError(f"{type(self).__name__} needs perform_search")
        probe = self._example.probe
        return self._example.results([self._example.run(self.part.search(probe.first, probe)) or probe.best])[0]

    def get_transformations(
        self,
        current_text: AttackedText,
        original_text: AttackedText | None = None,
        indices_to_modify: Iterable[int] | None = None,
        shifted_idxs: bool = False,
    ) -> list[AttackedText]:
        example, slots = self._example, indices_to_modify
        if indices_to_modify is not None:
            slots = sorted(indices_to_modify if shifted_idxs else current_text.slots_at(indices_to_modify))
        found = example.run(example.probe.candidates(example.admitted(current_text), slots))
        example.known.update(text.content for text in found)
        return list(map(AttackedText, found))

    def get_indices_to_order(self, current_text: AttackedText) -> tuple[int, list[int]]:
        indices = current_text.convert_from_original_idxs(self._example.probe.editable(current_text.slotted))
        return len(indices), indices

    def filter_transformations(
        self, transformed_texts: Iterable[AttackedText], current_text: AttackedText, original_text: Any = None
    ) -> list[AttackedText]:
        example, parent = self._example, self._example.admitted(current_text)
        found = example.run(example.probe.admit(text.on_top_of(parent) for text in transformed_texts))
        example.known.update(text.content for text in found)
        return list(map(AttackedText, found))

    def get_goal_results(self, attacked_texts: Iterable[AttackedText]) -> tuple[list[GoalFunctionResult], bool]:
        """The results of as many texts as the query budget affords, and whether it is now spent."""
        example, texts = self._example, [text.slotted for text in attacked_texts]
        probe, budget = example.probe, example.probe.limits.query_budget
        scored = example.run(probe.score(texts if budget is None else texts[: budget - probe.queries]))
        return example.results(scored), probe.queries == budget


class _Example:
    """One example's probe, asked without `await`."""

    def __init__(self, probe: Probe, function: GoalFunction) -> None:
        self.probe, self.function = probe, function
        self.known: set[Content] = {probe.original.content}
        """The texts that the probe has admitted."""
        self.scored: dict[Content, Scored] = {}

    def run(self, job: Job[Any]) -> Any:
        return run_all([timed(job, self.probe.clock)])[0]

    def admitted(self, attacked_text: AttackedText) -> Text:
        """Puts a text that the search built itself before the constraints, a step at a time."""
        text = attacked_text.slotted
        if text.original is not self.probe.original:
            text = attacked_text.on_top_of(self.probe.original)
        steps = [text]
        while steps[-1].content not in self.known:
            steps.append(steps[-1].previous or self.probe.original)
        self.known.update(step.content for step in self.run(self.probe.admit(reversed(steps[:-1]))))
        return text

    def results(self, scored: Sequence[Any]) -> list[GoalFunctionResult]:
        """A status here is the goal's alone, as in TextAttack. The constraints have their say when the search ends."""
        probe, goal, status = self.probe, self.probe.attack.goal, GoalFunctionResultStatus
        self.function.num_queries = probe.queries
        if not scored:
            return []
        self.scored.update((entry.text.content, entry) for entry in scored)
        scores, flags = goal.assess([entry.output for entry in scored], [entry.text for entry in scored], probe)
        return [
            self.function._goal_function_result_type()(
                AttackedText(entry.text),
                raw(goal, entry.output),
                goal.report(entry.output),
                status.MAXIMIZING if goal.maximizable else status.SUCCEEDED if done else status.SEARCHING,
                score,
                probe.queries,
                probe.label,
            )
            for entry, score, done in zip(scored, goal.fitness(np.asarray(scores)).tolist(), flags)
        ]


class _UserSearch(Adapter, Search):
    _function: GoalFunction

    async def search(self, first: Scored, probe: Probe) -> Scored | None:
        probe.unit = 1.0  # TextAttack's searches get the model's own probabilities.
        method, example = self.wrapped, _Example(probe, self._function)
        if "_example" not in vars(method):
            warn(
                f"{type(method).__name__} waits for each answer, so examples are attacked one at a time. A subclass of "
                "attacktrain.attacks.Search is batched across them."
            )
        method._example, method.goal_function = example, self._function
        result = method.perform_search(example.results([first])[0])
        text = example.admitted(result.attacked_text)
        chosen = example.scored.get(text.content)
        if chosen is not None and text.content in example.known:
            if probe.best is not None and chosen.score > probe.best.score:
                probe.best = chosen._replace(text=text)
            if result.goal_status == GoalFunctionResultStatus.SUCCEEDED:
                return chosen._replace(text=text, succeeded=True)
        if probe.queries == probe.limits.query_budget:
            raise StopSearch("query_budget")
        return None

    def describe(self) -> dict[str, Any]:
        return {key: value for key, value in super().describe().items() if key != "goal_function"}


def search_part(thing: Any, function: GoalFunction) -> Any:
    if not isinstance(thing, SearchMethod):
        return thing
    is_users = thing.part is None or overrides(thing, "perform_search")
    return _UserSearch.around(thing, _function=function) if is_users else thing.part


@ready_made(SearchMethod)
def GreedyWordSwapWIR(wir_method: str = "unk", unk_token: str | None = None) -> Any:
    no_effect("GreedyWordSwapWIR", "The model's own unknown token is used.", unk_token=unk_token)
    return searches.WordImportanceSearch(wir_method)


@ready_made(SearchMethod)
def BeamSearch(beam_width: int = 8) -> Any:
    return searches.BeamSearch(beam_width)


@ready_made(SearchMethod)
def GreedySearch() -> Any:
    return searches.GreedySearch()


_WHOLE_RUN = "Every generation is run, and every new text obeys the constraints."


def _breeding(
    pop_size: int = 60,
    max_iters: int = 20,
    temp: float = 0.3,
    give_up_if_no_improvement: bool = False,
    post_crossover_check: bool = True,
    max_crossover_retries: int = 20,
) -> tuple[int, int, float, int]:
    unused = {"give_up_if_no_improvement": give_up_if_no_improvement or None}
    no_effect("A genetic search", _WHOLE_RUN, **unused, post_crossover_check=None if post_crossover_check else False)
    return pop_size, max_iters, temp, max_crossover_retries


@ready_made(SearchMethod)
def AlzantotGeneticAlgorithm(*args: Any, **kwargs: Any) -> Any:
    return searches.GeneticSearch(*_breeding(*args, **kwargs))


@ready_made(SearchMethod)
def ImprovedGeneticAlgorithm(*args: Any, max_replace_times_per_index: int = 5, **kwargs: Any) -> Any:
    return searches.ImprovedGeneticSearch(*_breeding(*args, **kwargs), max_replace_times_per_index)


def _swarm(name: str, search: Any) -> Any:
    def make(pop_size: int = 60, max_iters: int = 20, post_turn_check: bool = True, max_turn_retries: int = 20) -> Any:
        no_effect(name, _WHOLE_RUN, post_turn_check=None if post_turn_check else False)
        return search(pop_size, max_iters, max_turn_retries)

    make.__name__ = name
    return ready_made(SearchMethod)(make)


ParticleSwarmOptimization = _swarm("ParticleSwarmOptimization", searches.ParticleSwarm)
ParticleSwarmOptimizationLEAP = _swarm("ParticleSwarmOptimizationLEAP", searches.LeapSearch)


@ready_made(SearchMethod)
def DifferentialEvolution(popsize: int = 3, maxiter: int = 5, *, max_perturbs: int | None = None) -> Any:
    no_effect("DifferentialEvolution", "MaxWordsPerturbed sets the number of edits.", max_perturbs=max_perturbs)
    return searches.DifferentialEvolution(popsize, maxiter)


_BASE = "Subclass SearchMethod, or use AlzantotGeneticAlgorithm."
GeneticAlgorithm, PopulationBasedSearch = dropped("GeneticAlgorithm", _BASE), dropped("PopulationBasedSearch", _BASE)
