import pytest

from tile_tf import InputError, Template


def test_parse_returns_tiles_in_row_major_order():
    assert Template.parse(" 2 X 3 ").box.tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize("grid", ["5", "5x", "0x6", "-1x2", "999999999x999999999"])
def test_parse_rejects_invalid_grid(grid):
    with pytest.raises(InputError, match="Received"):
        Template.parse(grid)


@pytest.mark.parametrize(
    ("tiles", "expected"),
    [(((0, 0), (0, 2), (3, 1)), [0, 0, 1]), (((0, 0, 0), (0, 1, 2), (1, 0, 1)), [0, 1, 2])],
)
def test_row_indices_are_dense_across_holes_and_layers(tiles, expected):
    assert Template(tiles).row_indices.tolist() == expected
