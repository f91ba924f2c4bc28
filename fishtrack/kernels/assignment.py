"""Exact one-to-one matching over a sparse list of pairs, by shortest augmenting paths."""

import math

import numpy as np

from fishtrack.kernels.jit import entry, kernel, loop
from fishtrack.kernels.neighbours import PAIR
from fishtrack.kernels.records import Floats, Integers, Records, record, signed

UNMATCHED = -1

# A row's pairs are pairs[start:stop]. It holds `column`, for `gain`.
_ROW = record(column=np.int32, start=np.int32, stop=np.int32, gain=float)
# `price` is the dual variable. `distance` and `via` (a pair) belong to the search under way, and
# `reached`, down the array, lists the columns that it has come to.
_COLUMN = record(row=np.int32, via=np.int32, reached=np.int32, price=float, distance=float)


@kernel
def assign(pairs: Records, row_count: int, column_count: int) -> tuple[Records, Records]:
    """Choose the pairs with the greatest total gain, using each row and column at most once.

    `pairs` is sorted by row. Staying unmatched gains nothing, so a pair whose gain is not positive is
    never chosen. Returns `rows` and `columns`: `rows[i].column` and `columns[j].row`, or UNMATCHED.
    """
    rows, columns = np.empty(row_count, _ROW), np.empty(column_count, _COLUMN)
    _solve(pairs, rows, columns)
    return rows, columns


@loop
def _solve(pairs: Records, rows: Records, columns: Records) -> None:
    for row in rows:
        row.column = UNMATCHED
    for column in columns:
        column.row, column.price, column.distance = UNMATCHED, 0.0, math.inf

    k = 0
    while k < len(pairs):
        i, start = pairs[k].row, k
        best, best_profit = UNMATCHED, 0.0
        while k < len(pairs) and pairs[k].row == i:
            profit = pairs[k].gain - columns[pairs[k].column].price
            if profit > best_profit:
                best, best_profit = k, profit
            k += 1
        rows[i].start, rows[i].stop = start, k
        if best == UNMATCHED:
            continue
        wanted = pairs[best]
        if columns[wanted.column].row == UNMATCHED:  # nearly always
            columns[wanted.column].row, rows[i].column, rows[i].gain = i, wanted.column, wanted.gain
        else:
            _augment(signed(i), pairs, rows, columns)


@loop
def _augment(first: int, pairs: Records, rows: Records, columns: Records) -> None:
    """Find room for a row by Dijkstra's search, which ends at a free column or with a row giving way."""
    # columns[:settled].reached are final, and the rest up to `reached` are the frontier.
    settled = reached = 0
    i, offset = first, 0.0
    length, giving_way, end = 0.0, first, UNMATCHED
    while True:
        for k in range(rows[i].start, rows[i].stop):
            column = columns[pairs[k].column]
            distance = offset + column.price - pairs[k].gain
            if pairs[k].gain > 0 and distance < min(length, column.distance):
                if column.distance == math.inf:
                    columns[reached].reached = pairs[k].column
                    reached += 1
                column.distance, column.via = distance, k

        place, nearest = UNMATCHED, length
        for k in range(settled, reached):
            column = columns[columns[k].reached]
            # On a tie a free column wins, or identical boxes would take cubic time.
            if column.distance < nearest or (column.distance == nearest < length and column.row == UNMATCHED):
                place, nearest = k, column.distance
        if place == UNMATCHED:
            break
        j = columns[place].reached
        column = columns[j]
        if column.row == UNMATCHED:
            length, end = nearest, j
            break
        columns[place].reached, columns[settled].reached = columns[settled].reached, j
        settled += 1
        i = column.row
        offset = nearest + rows[i].gain - column.price
        if offset < length:
            length, giving_way = offset, i
        column.price -= nearest  # `length` is added below, once it is known
        column.distance = -math.inf  # so that rounding cannot reopen it

    for k in range(reached):
        column = columns[columns[k].reached]
        column.price += length if k < settled else 0.0
        column.distance = math.inf

    if end == UNMATCHED:
        end, rows[giving_way].column = rows[giving_way].column, UNMATCHED
    while end != UNMATCHED:
        pair = pairs[columns[end].via]
        row = rows[pair.row]
        columns[end].row, row.gain = pair.row, pair.gain
        end, row.column = row.column, end


@entry
def best_matches(gains: Floats) -> Integers:
    """`assign` for a dense table of gains. Returns each row's column, or UNMATCHED."""
    height, width = gains.shape
    pairs = np.empty(height * width, PAIR)
    for k, pair in enumerate(pairs):
        pair.row, pair.column, pair.gain = k // width, k % width, gains[k // width, k % width]
    rows, _ = assign(pairs, height, width)
    matches = np.empty(height, np.int64)
    for i, row in enumerate(rows):
        matches[i] = row.column
    return matches
