import warnings

import numpy as np
import pandas as pd
import pytest
from reader_fixtures import reuse_duckdb_instance  # noqa: F401

from tile_tf import InputError, Roles, Shop, read_logs
from tile_tf.errors import InputWarning
from tile_tf.logs.validation.checks import validate_logs
from tile_tf.simulation.behaviours import (
    Carousels,
    Leaving,
    ScaledClickRate,
    Scrolling,
    SingleChoice,
)

PAGE_COUNT, TILE_COUNT, ITEM_COUNT = 2000, 9, 60
RNG = np.random.default_rng(0)
PAGE, TILE = np.divmod(np.arange(PAGE_COUNT * TILE_COUNT), TILE_COUNT)
ITEM = RNG.random((PAGE_COUNT, ITEM_COUNT)).argsort(1)[:, :TILE_COUNT].ravel()
PROBABILITY = np.linspace(0.02, 0.4, ITEM_COUNT)[ITEM] * 0.85**TILE
CLICK = pd.Series(RNG.random(len(PAGE)) < PROBABILITY).astype(int)
TABLE = pd.DataFrame({"page_id": PAGE, "item_id": ITEM, "position": TILE, "click": CLICK})
NOISE, PAGE_NOISE = RNG.random(len(PAGE)), RNG.random(PAGE_COUNT)[PAGE]
HAS_CLICK = CLICK.groupby(PAGE).transform("max")
LAST_CLICK = TABLE.position.where(CLICK == 1).groupby(PAGE).transform("max").fillna(TILE_COUNT)
IS_BOT = PAGE_NOISE < 0.06
USER = np.where(IS_BOT, -1, PAGE // 4)
MIXED_TIME = (1.7e9 + 60 * PAGE) * np.where(PAGE_NOISE < 0.3, 1000, 1)
DAILY_CLICKS = CLICK.groupby([PAGE // 50, ITEM])
PAST_CLICK_COUNT = CLICK.groupby(ITEM).cumsum() - CLICK


def validate_table(table, **roles):
    validate_logs(read_logs(table, "3x3", Roles(position="position", **roles)))


def shift_clicks(offset):
    return TABLE.assign(click=CLICK.groupby(PAGE).shift(offset, fill_value=0))


BLOCKING_FAULTS = {
    "orphans": (TABLE[(PAGE_NOISE > 0.3) | (CLICK == 1)], "orphan clicks"),
    "truncated": (TABLE[TILE <= LAST_CLICK], "end at their last click"),
    "truncated_rows": (TABLE[TILE // 3 <= LAST_CLICK // 3], "end at the row of their last click"),
    "next_tile": (shift_clicks(1), "previous tile.*off by one"),
    "previous_tile": (shift_clicks(-1), "next tile.*off by one"),
    "next_row": (shift_clicks(3), "previous row.*off by one"),
    "next_row_and_column": (shift_clicks(4), "previous row.*off by one"),
    "constant": (TABLE.assign(click=HAS_CLICK * (TILE == 0)), "row 0, col 0.*constant position"),
    "page_join": (TABLE.assign(click=HAS_CLICK), "on the page alone"),
    "bots": (TABLE.assign(click=CLICK | IS_BOT), "bots"),
}
WARNING_FAULTS = {
    "duplicates": (pd.concat([TABLE, TABLE[PAGE < 100].assign(page_id=-1 - PAGE[:900])]), "100 of"),
    "clicked_only": (TABLE[(HAS_CLICK == 1) | (PAGE < 8)], "Every page has a click, except"),
    "some_truncated": (TABLE[(TILE <= LAST_CLICK) | (PAGE_NOISE < 0.5)], "end within a row"),
    "untracked_tile": (TABLE.assign(click=CLICK * (TILE > 0)), "sends click events"),
    "untracked_app": (
        TABLE.assign(device=np.where(PAGE < 400, "app", "web"), click=CLICK * (PAGE >= 400)),
        "'device' is 'app'",
    ),
    "crawler": (TABLE.assign(user_id=USER, click=CLICK * ~IS_BOT), "'user_id'.*bots"),
    "same_tile_bot": (
        TABLE.assign(user_id=USER, click=np.where(IS_BOT, TILE == 0, CLICK)),
        "look like bots",
    ),
    "random_bot": (
        TABLE.assign(user_id=USER, click=np.where(IS_BOT, NOISE < 0.45, CLICK)),
        "look like bots",
    ),
    "units": (TABLE.assign(shown=MIXED_TIME), "'shown' seems to have mixed units"),
    "weak_leak": (TABLE.assign(rate=CLICK.groupby(ITEM).transform("mean")), "'rate' leaks"),
}


@pytest.mark.parametrize("name", BLOCKING_FAULTS)
def test_validate_logs_rejects_fault_unless_click_is_vouched(name):
    table, message = BLOCKING_FAULTS[name]
    with pytest.raises(InputError, match=rf"{message}.*`roles.vouch=\['click'\]`"):
        validate_table(table)
    with pytest.warns(InputWarning, match=message):
        validate_table(table, vouch="click", short_pages="complete")


@pytest.mark.parametrize("name", WARNING_FAULTS)
def test_validate_logs_warns_once_about_fault(name):
    table, message = WARNING_FAULTS[name]
    with pytest.warns(InputWarning, match=message) as caught:
        validate_table(table, short_pages="complete")
    assert len(caught) == 1


def test_validate_logs_rejects_mixed_time_units_unless_time_is_vouched():
    table = TABLE.assign(shown=MIXED_TIME)
    with pytest.raises(InputError, match=r"1,000 times.*`roles.vouch=\['shown'\]`"):
        validate_table(table, time="shown")
    with pytest.warns(InputWarning, match="mixed units"):
        validate_table(table, time="shown", vouch="shown")


def test_validate_logs_warns_about_period_without_clicks():
    with pytest.warns(InputWarning, match="the latest .* pages have no click"):
        validate_table(TABLE.assign(shown=PAGE, click=CLICK * (PAGE < 1800)), time="shown")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.assign(x=DAILY_CLICKS.transform("mean").round(3)), "aggregate"),
        (TABLE.assign(x=CLICK.groupby(PAGE // 5).transform("mean")), "aggregate"),
        (TABLE.assign(x=CLICK, click=CLICK * (NOISE < 0.4)), "funnel"),
        (
            TABLE.assign(x=CLICK * (PAGE % 10 > 0), click=CLICK * (NOISE < 0.4), randomized=1),
            "funnel",
        ),
    ],
)
def test_read_logs_finds_aggregate_and_funnel_leaks(table, message):
    (leak,) = read_logs(table, "3x3", Roles(position="position")).leaks
    assert leak.column == "x" and leak.is_blocking and message in leak.evidence


@pytest.mark.parametrize(
    "table",
    [
        TABLE.assign(
            probability=PROBABILITY.round(2),
            past_clicks=PAST_CLICK_COUNT,
            past_rate=PAST_CLICK_COUNT / CLICK.groupby(ITEM).cumcount(),
        ),
        TABLE.assign(in_stock=NOISE > 0.3, click=CLICK * (NOISE > 0.3)),
        TABLE.assign(item_id=PAGE % 20 * TILE_COUNT + TILE),
        TABLE.assign(user_id=USER, click=CLICK | (IS_BOT & (NOISE < 2 * PROBABILITY))),
        TABLE.assign(click=np.minimum(RNG.geometric(0.9, PAGE_COUNT)[PAGE] - 1, 8) == TILE)[
            PAGE < 19
        ],
    ],
    ids=["forecasts", "sold_out", "static_layouts", "heavy_user", "tiny_cascade"],
)
def test_validate_logs_accepts_legitimate_logs(table):
    with warnings.catch_warnings(record=True, action="always") as caught:
        validate_table(table)
    assert not caught


@pytest.mark.parametrize(
    ("behaviour", "shape"),
    [
        (Leaving(), (10, 1)),
        (ScaledClickRate(4, Leaving()), (5, 6)),
        (Scrolling(SingleChoice()), (4, 3)),
        (Carousels(), (2, 2)),
    ],
)
def test_validate_logs_accepts_browsing_behaviours(behaviour, shape):
    shop = Shop(*shape, behaviour=behaviour)
    logs = read_logs(shop.logs(1200, unviewed="drop"), shop.template, Roles(short_pages="scroll"))
    with warnings.catch_warnings(record=True, action="always") as caught:
        validate_logs(logs)
    assert not caught
