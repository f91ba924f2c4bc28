"""Find the boxes that touch, in time near linear in their number."""

import math

import numpy as np

from fishtrack.kernels.jit import kernel, loop
from fishtrack.kernels.records import Record, Records, enlarged, record, signed, unsigned

# `gain` is the caller's to fill in: what matching the two is worth.
PAIR = record(row=np.int32, column=np.int32, gain=float)
MAX_PAIRS = 30_000_000
FAR = 1e30  # a query this far away finds nothing, and one this large finds everything

_ENTRY = record(x1=float, y1=float, x2=float, y2=float, index=np.int32, cell=np.int32)
_FEW = 12  # up to this many boxes, looking at them all beats a grid
_OVERSIZE = 4.0  # times the mean size; such boxes stay out of the grid, or they would set its cell size


@kernel
def touching_pairs(queries: Records, boxes: Records) -> tuple[Records, bool]:
    """Return every (row of `queries`, column of `boxes`) that overlaps or touches, sorted by row.

    The flag is False, and the list cut short, if there are more than MAX_PAIRS.
    """
    grid = _lay_out(boxes, len(queries))
    entries = np.empty(len(boxes), _ENTRY)
    starts = np.empty(grid[0] * grid[1] + 3, np.int32)
    _sort_into_cells(boxes, grid, entries, starts)

    pairs = np.empty(4 * len(queries) + 2 * len(boxes), PAIR)
    row, found = _search(queries, signed(0), grid, entries, starts, pairs, signed(0))
    while row < len(queries) and found <= MAX_PAIRS:
        pairs = enlarged(pairs[:found], 2 * len(pairs))
        row, found = _search(queries, row, grid, entries, starts, pairs, found)
    return pairs[:found], found <= MAX_PAIRS


# Cells across and down; the grid's left and top; cells for each unit of x and y; the widest and tallest box.
Grid = tuple[int, int, float, float, float, float, float, float]


@loop
def _lay_out(boxes: Records, queries: int) -> Grid:
    if min(len(boxes), 3 * queries) <= _FEW:
        return 1, 1, 0.0, 0.0, 0.0, 0.0, FAR, FAR
    total = 0.0
    for box in boxes:
        total += (box.x2 - box.x1) + (box.y2 - box.y1)
    limit = _OVERSIZE * total / len(boxes)

    left = top = math.inf
    right = bottom = -math.inf
    widest = tallest = 0.0
    for box in boxes:
        width, height = box.x2 - box.x1, box.y2 - box.y1
        if width + height <= limit:
            left, right = min(left, box.x1), max(right, box.x1)
            top, bottom = min(top, box.y1), max(bottom, box.y1)
            widest, tallest = max(widest, width), max(tallest, height)

    # A query reads one run of entries for each row of cells, so rows are tall and cells are narrow.
    most_cells = 2.0 * len(boxes)
    down = int(min(math.sqrt(most_cells), (bottom - top) / max(2 * tallest, 1e-300))) + 1
    across = int(most_cells / down) + 1
    per_x, per_y = across / max(right - left, 1e-100), down / max(bottom - top, 1e-100)
    slack = 1 + 1e-9  # so that rounding never hides a box that just touches
    return across, down, left, top, per_x, per_y, widest * slack, tallest * slack


@loop
def _cell(offset: float, per_unit: float, cells: int) -> int:
    position = offset * per_unit
    return int(min(position, cells - 1.0)) if position > 0 else 0


@loop
def _sort_into_cells(boxes: Records, grid: Grid, entries: Records, starts: Records) -> None:
    """Counting sort by top left corner. Cell c is entries[starts[c]:starts[c + 1]], and oversize is last."""
    across, down, left, top, per_x, per_y, widest, tallest = grid
    for cell in range(len(starts)):
        starts[cell] = 0
    for i, box in enumerate(boxes):
        cell = across * down
        if box.x2 - box.x1 <= widest and box.y2 - box.y1 <= tallest:
            cell = _cell(box.y1 - top, per_y, down) * across + _cell(box.x1 - left, per_x, across)
        entries[i].cell = cell
        starts[cell + 2] += 1
    total = 0
    for cell in range(len(starts)):
        total += starts[cell]
        starts[cell] = total
    for i, box in enumerate(boxes):
        cell = entries[i].cell
        entry = entries[starts[cell + 1]]
        entry.x1, entry.y1, entry.x2, entry.y2, entry.index = box.x1, box.y1, box.x2, box.y2, i
        starts[cell + 1] += 1


@loop
def _search(
    queries: Records, row: int, grid: Grid, entries: Records, starts: Records, pairs: Records, found: int
) -> tuple[int, int]:
    """Add pairs from `row` on, until the queries end or `pairs` might overflow."""
    across, down, left, top, per_x, per_y, widest, tallest = grid
    while row < len(queries) and found + len(entries) <= len(pairs):
        query = queries[row]
        first = _cell(query.x1 - widest - left, per_x, across)
        last = _cell(query.x2 - left, per_x, across)
        for y in range(_cell(query.y1 - tallest - top, per_y, down), _cell(query.y2 - top, per_y, down) + 1):
            start, stop = starts[y * across + first], starts[y * across + last + 1]
            found = _scan(query, row, entries, start, stop, pairs, found)
        found = _scan(query, row, entries, starts[across * down], len(entries), pairs, found)
        row += 1
    return row, found


@loop
def _scan(
    query: Record, row: int, entries: Records, start: int, stop: int, pairs: Records, found: int
) -> int:
    x1, y1, x2, y2 = query.x1, query.y1, query.x2, query.y2
    for k in range(start, stop):
        # Write always and count only a hit: the processor could not predict a branch here.
        entry, pair = entries[unsigned(k)], pairs[unsigned(found)]
        pair.row, pair.column = row, entry.index
        found += (entry.x1 <= x2) & (entry.x2 >= x1) & (entry.y1 <= y2) & (entry.y2 >= y1)
    return found
