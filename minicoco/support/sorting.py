"""Sort and group the rows of a table of whole numbers, quickly enough for ASER's 13 million edges.

numpy sorts one column several times faster than many, so each row is first made one number.
"""

import numpy as np


def _keys(columns: tuple[np.ndarray, ...]) -> np.ndarray:
    """Numbers that sort as the rows do. They fit in 64 bits for two events and a relation."""
    keys = np.zeros(len(columns[0]), "i8")
    for column in columns:
        keys *= int(column.max(initial=0)) + 1
        keys += column
    return keys


def sorted_order(*columns: np.ndarray) -> np.ndarray:
    """The order of the rows by the first column, then by the second, and so on."""
    return np.argsort(_keys(columns), stable=True)


def group_numbers(*columns: np.ndarray) -> np.ndarray:
    """A number for each row. Equal rows get the same, and the numbers count up in sorted order."""
    return np.unique(_keys(columns), return_inverse=True)[1]
