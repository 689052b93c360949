import numpy as np
import pandas as pd
import pytest
from experiment_fixtures import create_experiment_logs

from tile_tf import InputError, Roles
from tile_tf.logs.experiments.reading import read_experiment_logs
from tile_tf.tables import partition

LOGS = create_experiment_logs(150)
PAGE_COUNT = LOGS.page_id.nunique()


def read_logs(source, **roles):
    return read_experiment_logs(source, Roles(**roles), "arm", None)


def test_read_experiment_logs_separates_outcomes_from_features():
    logs = read_logs(LOGS.assign(revenue=LOGS.groupby("page_id").amount.transform("sum")))
    total = LOGS.amount.sum()
    assert dict(logs.outcomes.sum()) == {
        "clicks": LOGS.click.sum(),
        "amount": total,
        "revenue": total,
    }
    assert list(logs.features) == ["screen"]


@pytest.mark.parametrize("value", ["price", "amount"])
def test_read_experiment_logs_counts_the_value_of_clicked_rows(value):
    outcomes = read_logs(LOGS, value=value).outcomes
    assert outcomes.columns[0] == value and outcomes[value].sum() == LOGS[value] @ LOGS.click


def test_read_experiment_logs_counts_copies_once():
    logs = read_logs(pd.concat([LOGS, LOGS.head(7), LOGS.assign(page_id=-1 - LOGS.page_id)]))
    assert (logs.repeated_row_count, logs.copied_page_count) == (7, PAGE_COUNT)
    assert logs.outcomes.clicks.sum() == LOGS.click.sum()


@pytest.mark.parametrize("extra_columns", [[], ["position", "user_id"]])
def test_read_experiment_logs_keeps_the_equal_pages_of_a_static_layout(extra_columns):
    logs = read_logs(LOGS[["page_id", "arm", "click", *extra_columns]])
    assert len(logs.pages) == PAGE_COUNT and logs.outcomes.clicks.sum() == LOGS.click.sum()


def test_read_experiment_logs_in_shards_gives_the_same_pages(tmp_path, monkeypatch):
    for index in range(4):
        LOGS[index::4].to_csv(tmp_path / f"{index}.csv", index=False)
    expected = read_logs(LOGS)
    monkeypatch.setattr(partition, "SHARD_CELL_COUNT", 3000)
    monkeypatch.setattr(partition, "_BUCKET_COUNT", 8)
    logs = read_logs(tmp_path)
    order = np.argsort(logs.pages.id.to_numpy())
    assert (order != np.arange(PAGE_COUNT)).any()
    for name in ("pages", "outcomes", "features"):
        actual = getattr(logs, name).iloc[order].reset_index(drop=True)
        pd.testing.assert_frame_equal(actual, getattr(expected, name))


def test_read_experiment_logs_rejects_a_page_in_two_arms():
    with pytest.raises(InputError, match="'arm' differs from the rest of its page"):
        read_logs(pd.concat([LOGS, LOGS.head(3).assign(arm="other")]))
