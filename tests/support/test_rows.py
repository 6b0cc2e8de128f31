from random import Random

from minicoco.support.rows import fill_rows


def test_no_fixed_row_ends_halfway_through_a_tile_of_cudnn():
    rng = Random(0)
    widths = {
        fill_rows([longest, *(rng.randint(1, longest) for _ in range(5))], fixed=True).width
        for longest in range(1, 1025, 7)
    }
    assert {width % 128 for width in widths} == {0} and len(widths) > 5
