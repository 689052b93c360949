import numpy as np
import pandas as pd
import pytest

from tile_tf import InputError
from tile_tf.data.pages import SourceMetadata
from tile_tf.logs.experiments.detection import reject_experiment_logs


def is_rejected(name, row_values, randomized=0):
    table = pd.DataFrame({"page_id": [0, 0, 1, 1], name: row_values, "randomized": randomized})
    metadata = SourceMetadata("logs", {"page": "page_id", "randomized": "randomized"}, (name,))
    try:
        reject_experiment_logs(table, metadata)
    except InputError as error:
        assert "abtest" in str(error) and repr(name) in str(error)
        return True
    return False


@pytest.mark.parametrize(
    ("name", "page_values", "expected"),
    [
        ("arm", ["old", "new"], True),
        ("AB Group", [0, 1], True),
        ("bucket", ["A", "B"], True),
        ("ranker", ["Control", "tiles"], True),
        ("arm", ["control", "control"], False),
        ("arm", ["explore", "exploit"], False),
        ("age_group", ["young", "old"], False),
        ("model_version", [1, 2], False),
        ("warehouse", ["A", "B"], False),
    ],
)
def test_reject_experiment_logs_needs_plainly_named_arms(name, page_values, expected):
    assert is_rejected(name, np.repeat(page_values, 2)) is expected


def test_reject_experiment_logs_accepts_an_item_column():
    assert not is_rejected("variant", ["a", "b", "a", "b"])


def test_reject_experiment_logs_accepts_an_arm_of_shuffled_pages():
    assert not is_rejected("arm", ["control", "control", "b", "b"], randomized=[0, 0, 1, 1])
