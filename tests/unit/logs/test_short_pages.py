import warnings

import numpy as np
import pytest
from reader_fixtures import reuse_duckdb_instance, use_small_shards  # noqa: F401
from scroll_fixtures import create_full_table, draw_page_values, limit_sizes, truncate

import tile_tf
from tile_tf import InputError, Roles, Template, read_logs
from tile_tf.data.pages import Logs
from tile_tf.data.shards import Shards
from tile_tf.logs.validation.checks import validate_logs

GRID, FEED, COLUMN = create_full_table(5, 4), create_full_table(10, 2), create_full_table(8, 1)
TILES_WITH_HOLES = Template(tuple(t for t in Template.grid(5, 4).tiles if t[0] % 2 or t[1] < 3))
SCROLLED = truncate(GRID)
FEW_CANDIDATES = limit_sizes(GRID, draw_page_values(GRID, range(3, 21)))
NOISE = np.random.default_rng(3).random(len(GRID))


def get_query_index(table):
    return table["query"].str[1:].astype(int)


def mix_pages(first, second, period):
    """Returns every `period`-th page from `first`, and the others from `second`."""
    return GRID.loc[
        first.index[first.page_id % period == 0].union(second.index[second.page_id % period > 0])
    ]


def keep_best_tiles(table, tile_costs):
    """Returns sparse layouts, in which few candidates fill the tiles with the lowest costs."""
    ranks = tile_costs.groupby(table.page_id).rank(method="first")
    return table[ranks <= draw_page_values(table, range(3, 21))]


CASES = {
    "grid": (SCROLLED, "5x4", "scroll"),
    "two columns": (truncate(FEED), "10x2", "scroll"),
    "holes": (SCROLLED.query("row % 2 == 1 or col < 3"), TILES_WITH_HOLES, "scroll"),
    "adverts": (truncate(GRID[(GRID.col < 3) | (NOISE < 0.8)]), "5x4", "scroll"),
    "scrolled in a larger grid": (SCROLLED, "8x6", "scroll"),
    "mostly scrolled": (mix_pages(FEW_CANDIDATES, SCROLLED, 10), "5x4", "scroll"),
    "exit after a click": (truncate(COLUMN, 0.1 + 0.5 * COLUMN.click), "8x1", "scroll"),
    "few candidates": (FEW_CANDIDATES, "5x4", "complete"),
    "few candidates in two columns": (
        limit_sizes(FEED, draw_page_values(FEED, range(3, 21))),
        "10x2",
        "complete",
    ),
    "rows by query": (GRID[GRID.row <= get_query_index(GRID) % 5], "5x4", "complete"),
    "length by query": (COLUMN[COLUMN.row <= get_query_index(COLUMN) % 8], "8x1", "complete"),
    "damaged pages": (mix_pages(SCROLLED, GRID, 25), "5x4", "complete"),
    "tiny": (truncate(COLUMN[COLUMN.page_id < 15]), "8x1", "complete"),
    "corner first": (keep_best_tiles(GRID, GRID.row + GRID.col), "5x4", "complete"),
    "left column first": (keep_best_tiles(FEED, FEED.row + 6 * FEED.col), "10x2", "complete"),
    "random gaps": (GRID[NOISE < 0.3], "5x4", "complete"),
    "one column": (truncate(COLUMN), "8x1", "ambiguous"),
    "both causes": (mix_pages(FEW_CANDIDATES, SCROLLED, 2), "5x4", "ambiguous"),
    "two page sizes": (limit_sizes(GRID, draw_page_values(GRID, [8, 20])), "5x4", "ambiguous"),
    "depth as a feature": (
        SCROLLED.assign(depth=SCROLLED.groupby("page_id").row.transform("max")),
        "5x4",
        "ambiguous",
    ),
}


@pytest.mark.parametrize(("table", "template", "expected"), CASES.values(), ids=CASES)
def test_read_logs_infers_reading_of_short_pages(table, template, expected):
    logs = read_logs(table, template)
    reading = logs.short_page_reading
    assert ("ambiguous" if reading.is_ambiguous else reading.cause) == expected
    assert logs.is_truncated == (expected == "scroll")
    np.testing.assert_equal(logs.viewed, logs.filled if expected == "scroll" else None)


def test_read_logs_has_no_reading_if_grid_exceeds_every_page():
    logs = read_logs(GRID, "8x6")
    assert (logs.short_page_reading, logs.viewed, logs.is_truncated) == (None, None, False)


@pytest.mark.parametrize("cause", ["scroll", "complete"])
def test_inspect_requires_short_pages_if_ambiguous(cause):
    with pytest.raises(InputError, match=f"`roles.short_pages='{cause}'` if"):
        tile_tf.inspect(truncate(COLUMN), "8x1")
    summary = tile_tf.inspect(truncate(COLUMN), "8x1", roles=Roles(short_pages=cause))
    assert summary.short_page_reading.cause == cause


def test_roles_rejects_unknown_short_pages():
    with pytest.raises(InputError, match="Received: 'scrolled'"):
        Roles(short_pages="scrolled")


def test_read_shards_applies_one_reading_to_all_shards(tmp_path):
    path = tmp_path / "logs.csv"
    truncate(create_full_table(5, 4, 1000)).to_csv(path, index=False)
    with use_small_shards():
        shards = tile_tf.read_shards(path, "5x4", cache=tmp_path / "cache")
    assert len(shards.sizes) > 1
    assert len({logs.short_page_reading for logs in shards}) == 1
    logs = Logs.concatenate([part.load() for part in shards.split()])
    assert logs.is_truncated
    assert logs.viewed.dtype == bool
    np.testing.assert_array_equal(logs.viewed, logs.filled)


def test_compute_fingerprint_depends_on_reading():
    table = SCROLLED.assign(seen=1)
    readings = [
        read_logs(table, "5x4", Roles(viewed="seen", short_pages=cause))
        for cause in ("scroll", "complete")
    ]
    assert len({Shards.from_logs(logs).compute_fingerprint() for logs in readings}) == 2


def test_read_logs_infers_shuffled_pages_from_propensities_if_truncated():
    is_shuffled = SCROLLED.page_id % 3 == 0
    logs = read_logs(SCROLLED.assign(propensity=np.where(is_shuffled, 1 / 20, 0.9)), "5x4")
    np.testing.assert_array_equal(logs.shuffled, logs.pages.ids.astype(int) % 3 == 0)


def test_validate_logs_does_not_warn_if_users_leave_after_weak_rows():
    table = create_full_table(10, 2, 3000).assign(randomized=1)
    is_weak = table.groupby(["page_id", "row"]).quality.transform("mean") < 0.15
    logs = read_logs(truncate(table, 0.05 + 0.55 * is_weak), "10x2")
    assert logs.impressions.min() < 0.05 * len(logs)
    with warnings.catch_warnings(action="error"):
        validate_logs(logs)


def test_validate_logs_warns_if_truncated_pages_are_not_shuffled():
    sorted_quality = np.sort(GRID.quality.to_numpy().reshape(-1, 20))[:, ::-1].ravel()
    logs = read_logs(truncate(GRID.assign(quality=sorted_quality, randomized=1)), "5x4")
    with pytest.warns(UserWarning, match="do not look shuffled"):
        validate_logs(logs)
