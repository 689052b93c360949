import numpy as np
import pytest
from reader_fixtures import reuse_duckdb_instance  # noqa: F401
from scroll_fixtures import create_full_table, simulate_viewed

from tile_tf import InputError, Roles, read_logs, read_requests

FULL_TABLE = create_full_table(5, 4, 200)
VIEWED = simulate_viewed(FULL_TABLE)
TABLE = FULL_TABLE.assign(click=FULL_TABLE.click * VIEWED, seen=VIEWED.astype(int))
ROLES = Roles(viewed="seen")


@pytest.mark.parametrize(
    "column",
    [TABLE.seen, TABLE.seen.where(VIEWED), TABLE.seen.mask((TABLE.page_id < 5) & TABLE.click, 0)],
    ids=["flags", "missing for 0", "unviewed clicks"],
)
def test_read_logs_reads_viewed_column(column):
    logs = read_logs(TABLE.assign(seen=column), "5x4", ROLES)
    expected = VIEWED.to_numpy().reshape(-1, 20)[logs.pages.ids.astype(int)]
    np.testing.assert_array_equal(logs.viewed, expected)
    assert not logs.is_truncated
    assert len(read_requests(TABLE.drop(columns="seen"), logs.schema)) == len(logs)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (1 - TABLE.seen, "marks 100% of the clicked rows as not viewed"),
        (TABLE.click, "of which 100% were clicked"),
        (TABLE.seen.mask(TABLE.page_id == 3), "is missing, but other rows have 0"),
        (TABLE.seen * 2, "is neither 0 nor 1"),
    ],
)
def test_read_logs_rejects_invalid_viewed_column(column, message):
    with pytest.raises(InputError, match=message):
        read_logs(TABLE.assign(seen=column), "5x4", ROLES)


@pytest.mark.parametrize(("prefetched_row_count", "is_truncated"), [(0, True), (1, False)])
def test_read_logs_truncates_only_without_unviewed_rows(prefetched_row_count, is_truncated):
    depths = TABLE.row.where(VIEWED).groupby(TABLE.page_id).transform("max")
    logs = read_logs(TABLE[TABLE.row <= depths + prefetched_row_count], "5x4", ROLES)
    assert logs.is_truncated == is_truncated
    assert logs.viewed.sum() == VIEWED.sum()


def test_read_logs_finds_leak_if_viewed_column_is_feature():
    (leak,) = read_logs(TABLE, "5x4").leaks
    assert "`roles.viewed='seen'`" in leak.evidence


def test_read_logs_finds_no_leak_if_sold_out_items_are_last():
    table = TABLE.assign(item_id=TABLE.item_id + 1000 * TABLE.seen)
    assert not read_logs(table.rename(columns={"seen": "in_stock"}), "5x4").leaks
