import pytest

from tile_tf.trainers.behaviour_search import BehaviourScore, select_behaviour

SCORES = [
    BehaviourScore("position", -3.10, 0.010),
    BehaviourScore("scroll", -3.01, 0.008),
    BehaviourScore("cascade", -3.00, 0.0),
]


@pytest.mark.parametrize(
    ("page_count", "preferred", "expected"),
    [(2000, "position", "scroll"), (2000, "cascade", "cascade"), (30, "position", "position")],
)
def test_select_behaviour_takes_simplest_that_is_not_rejected(page_count, preferred, expected):
    assert select_behaviour(SCORES, page_count, preferred) == expected
