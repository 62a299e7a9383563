import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from clgen_bench.metrics.accuracy import measured_steps, task_accuracy
from clgen_bench.store.rows import Row, summarise

WORKED_CASE = [
    Row(experience, iteration, "accuracy", None, task, None, value)
    for task, experience, iteration, value in [
        (1, 1, 1, 90),
        (1, 1, 2, 98),
        (1, 2, 1, 96),
        (1, 2, 2, 92),
        (2, 2, 1, 70),
        (2, 2, 2, 80),
    ]
]


@given(st.permutations(WORKED_CASE))
def test_the_worked_case_in_any_order(rows):
    summary = summarise(rows)
    assert (summary["ta_acc"], summary["avg_acc"], summary["final_acc"], summary["ta_fid"]) == (84.5, 89, 80, None)


def test_forgetting_is_the_mean_fall_from_the_best_and_backward_transfer_the_change_from_the_first():
    right = {"a": [9, 10, 6], "b": [None, 8, 7], "c": [None, None, 1]}
    rows = [
        Row(experience, 1, "confusion", predicted, None, name, count)
        for name, counts in right.items()
        for experience, hits in enumerate(counts, 1)
        if hits
        for predicted, count in ((name, hits), ("other", 10 - hits))
    ]
    assert summarise(rows)["forgetting"] == pytest.approx((40 + 10) / 2)
    assert summarise(rows)["backward_transfer"] == pytest.approx(-(30 + 10) / 2)


def test_fid_is_averaged_over_classes_then_time_then_tasks_within_one_definition():
    values = [(1, "a", 10), (1, "b", 20), (2, "a", 20), (2, "b", 30), (2, "c", 70)]
    rows = [
        Row(e, 5, "fid", variant, None, name, v * k) for e, name, v in values for variant, k in (("x", 1), ("y", 9))
    ]
    summary = summarise(rows, "x")
    assert (summary["ta_fid"], summary["final_fid"]) == (((15 + 25) / 2 + 40) / 2, 40)


def test_accuracy_weighs_classes_equally():
    labels = torch.tensor([0] * 10 + [1] * 30)
    assert task_accuracy(torch.tensor([[1.0, 0]]).expand(40, 2), labels, 2) == 50


def test_a_task_ignores_later_classes_and_their_images():
    scores, labels = torch.tensor([[2.0, 1, 9], [1, 2, 9], [9, 0, 0]]), torch.arange(3)
    assert (task_accuracy(scores, labels, 2), task_accuracy(scores, labels, 3)) == (100, 0)


@given(st.integers(1, 20_000), st.integers(1, 40))
def test_measurements_include_the_last_step_and_not_step_0(steps, measurements):
    due = measured_steps(steps, measurements)
    assert (len(due), max(due)) == (min(steps, measurements), steps)
    assert min(due) >= steps / measurements


def test_the_paper_measures_every_500_steps():
    assert measured_steps(10_000, 20) == set(range(500, 10_001, 500))


def test_a_final_score_is_never_that_of_an_earlier_experience():
    rows = [Row(1, 2, "cas", "x", None, None, 70)]
    assert [summarise(rows + more, "x")["final_cas"] for more in ([], WORKED_CASE)] == [70, None]
