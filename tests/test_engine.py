import pytest
from stubs import WeightedWords, demo_rows

from attacktrain.attacks import Attack
from attacktrain.attacks.constraints import EditOnce, MaxWordsChanged, Stopwords
from attacktrain.attacks.goals import Untargeted
from attacktrain.attacks.probe import Limits
from attacktrain.attacks.runs import AttackRun
from attacktrain.attacks.searches import GeneticSearch, WordImportanceSearch
from attacktrain.attacks.transformations import NeighbourSwap
from attacktrain.engine import Request, drive, gather, run_all
from attacktrain.models import FunctionVictim


class Doubler:
    def __init__(self):
        self.batches = []

    def __call__(self, items):
        self.batches.append(items)
        if 13 in items:
            raise ArithmeticError("unlucky")
        return [2 * item for item in items]


async def double_repeatedly(runner, value, times):
    for _ in range(times):
        (value,) = await Request(runner, [value])
    return value


def one_text_at_a_time(search):
    """The slow, obvious driver."""
    try:
        while True:
            for request in search.send(None):
                request.answers = [request.runner([item])[0] for item in request.items]
    except StopIteration as stop:
        return stop.value


@pytest.mark.parametrize("budget", [None, 40])
@pytest.mark.parametrize("search", [WordImportanceSearch(), GeneticSearch(population=6, generations=3)])
def test_engine_agrees_exactly_with_a_naive_driver(search, budget):
    attack = Attack(Untargeted(), [EditOnce(), Stopwords(), MaxWordsChanged(3)], NeighbourSwap(), search)
    rows = [(index, text, 1) for index, (text, _) in enumerate(demo_rows(count=40))]
    batched, naive = WeightedWords(bias=2.5), WeightedWords(bias=2.5)
    results = list(AttackRun(attack, FunctionVictim(batched), limits=Limits(budget)).chunk(rows))
    naive_run = AttackRun(attack, FunctionVictim(naive), limits=Limits(budget))

    assert results == [one_text_at_a_time(naive_run.attack_row(row)) for row in rows]
    assert {"succeeded", "failed"} <= {result.status for result in results}
    assert len(batched.batches) * 10 < len(naive.batches)


def test_requests_of_many_jobs_share_a_batch():
    runner = Doubler()
    assert run_all(double_repeatedly(runner, value, value) for value in (3, 1, 2, 0)) == [24, 2, 8, 0]
    assert runner.batches == [[3, 1, 2], [6, 4], [12]]


def test_a_finished_job_is_replaced_at_once_and_the_rest_wait():
    runner = Doubler()
    order = [position for position, _ in drive((double_repeatedly(runner, v, v) for v in (3, 1, 1, 1)), capacity=2)]
    assert runner.batches == [[3, 1], [6, 1], [12, 1]]
    assert order == [1, 2, 0, 3]


def test_a_runner_error_reaches_only_the_job_that_caused_it():
    runner = Doubler()

    async def guarded(value):
        try:
            return await double_repeatedly(runner, value, 1)
        except ArithmeticError as error:
            return str(error)

    assert run_all(map(guarded, [1, 2, 13, 4, 5])) == [2, 4, "unlucky", 8, 10]


def test_gathered_sub_searches_ask_together():
    runner = Doubler()

    async def family():
        return await gather(double_repeatedly(runner, value, value) for value in (1, 2))

    assert run_all([family(), family()]) == [[2, 8], [2, 8]]
    assert runner.batches == [[1, 2, 1, 2], [4, 4]]


def test_a_runner_that_loses_answers_is_an_error():
    with pytest.raises(ValueError, match="0 answers for 1"):
        run_all([double_repeatedly(lambda items: [], 1, 1)])


def test_a_fuller_queue_is_served_first_while_the_other_fills():
    first, second = Doubler(), Doubler()

    async def job(times):
        return await double_repeatedly(second, await double_repeatedly(first, 1, times), 1)

    assert run_all(map(job, [1, 2, 2, 0])) == [4, 8, 8, 2]
    assert len(second.batches) < 3


def test_one_group_is_stepped_while_the_other_is_on_the_device():
    events = []

    class Device(Doubler):
        def launch(self, items):
            events.append(("launch", items))
            return lambda: events.append(("wait", items)) or self(items)

    device = Device()
    results = dict(drive((double_repeatedly(device, value, 2) for value in (1, 10)), max_live=2, groups=2))
    assert results == {0: 4, 1: 40}
    assert events[:5] == [("launch", [1]), ("launch", [10]), ("wait", [1]), ("launch", [2]), ("wait", [10])]


def test_a_patient_runner_waits_until_no_other_has_work():
    batches = []

    def patient(items):
        batches.append(len(items))
        return items

    patient.patient = True

    async def job(steps):
        for _ in range(steps):
            await Request(list, [0])
        return await Request(patient, [steps], weight=100)

    assert run_all(map(job, range(4))) == [[0], [1], [2], [3]] and batches == [4]
