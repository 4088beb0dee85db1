import numpy as np

from wmplan.evaluation.reasoning.puzzles import first_solved
from wmplan.evaluation.reasoning.questions import balanced


def test_answers_are_balanced_within_each_group():
    answer, group = np.array([1, 1, 0, 1, 1, 0, 0]), np.array([0, 0, 0, 1, 2, 2, 2])
    assert balanced(answer, group, 2).tolist() == [[2, 0], [5, 4]]


def test_actions_are_tried_best_first():
    solves = np.array([[False, True, False], [False, False, False]])
    assert first_solved(np.array([[3, 1, 2], [1, 2, 3]]), solves).tolist() == [3, np.inf]
