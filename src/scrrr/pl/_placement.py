"""Where to put the labels of a biplot's lines. Lengths are in points, and the panel starts at (0, 0).

Each label may take one of a few hundred spots around the tip of its line. A spot costs more the further
it is from the tip, the more it turns from the line's direction, and the more lines, tips and cells it
covers. Two labels must not overlap, and pay if a leader crosses the other's text or leader.
"""

from dataclasses import dataclass

import numpy as np

_TURNS = np.radians(np.arange(-168.75, 181, 11.25))
_REACHES = np.array([3.5, 7, 11, 16, 22, 29, 37, 46, 57, 70, 86, 105, 130, 160, 200])
_SHORTLIST = 48
_OVERLAP, _THROUGH_TEXT, _CROSSING = 1e6, 150.0, 45.0
_MISLEADING = 25.0
_COVERED_TIP, _COVERED_LINE, _COVERED_CELLS = 300.0, 1.5, 70.0
_REPAIRS = 60


@dataclass(frozen=True)
class Placement:
    """For each label, the centre of its text and the point on its edge where its leader ends."""

    centres: np.ndarray
    joints: np.ndarray
    overlapping: bool


def place(lines: np.ndarray, sizes: np.ndarray, cells: np.ndarray, panel: np.ndarray) -> Placement:
    """Place a box of `sizes[i]` near the end of `lines[i]`, inside a `panel` of that width and height."""
    search = _Search(lines, sizes / 2, cells, panel)
    tips = lines[:, 1]
    distances = np.linalg.norm(tips[:, None] - tips, axis=2)
    crowding = np.exp(-distances / 25).sum(axis=1)
    for i in np.argsort(-crowding, kind="stable"):
        search.insert(i)
    # A greedy pass strands some labels. Lift one with its neighbours, and keep their new places if better.
    rng, (costs, clashes) = np.random.default_rng(0), search.costs()
    for _ in range(_REPAIRS):
        excess = costs - search.price[:, 0]
        if excess.max() < 10:
            break
        i = rng.choice(len(tips), p=excess / excess.sum())
        group = np.argsort(distances[i] - clashes[i], kind="stable")[: rng.integers(2, 6)]
        before = search.chosen.copy()
        search.chosen[group] = -1
        for j in [i, *rng.permutation(group[group != i])]:
            search.insert(j)
        if (now := search.costs())[0].sum() < costs.sum():
            costs, clashes = now
        else:
            search.chosen = before
    spots = np.arange(len(tips)), search.chosen
    return Placement(search.centres[spots], search.joints[spots], bool(costs.max() >= _OVERLAP / 2))


class _Search:
    """Every label's spots, cheapest first, and the one that it has `chosen` (-1 for none yet)."""

    def __init__(self, lines: np.ndarray, halves: np.ndarray, cells: np.ndarray, panel: np.ndarray) -> None:
        self.tips, self.halves = lines[:, 1], halves
        turn, reach = (grid.ravel() for grid in np.meshgrid(_TURNS, _REACHES))
        dx, dy = (lines[:, 1] - lines[:, 0]).T
        angle = np.arctan2(dy, dx)[:, None] + turn
        heading = np.stack([np.cos(angle), np.sin(angle)], axis=2)
        joints = self.tips[:, None] + reach[:, None] * heading
        # A leader meets the nearer end of the text, unless it comes from straight above or below.
        centres = joints + halves[:, None] * np.clip(heading * [4, 1.04], -1, 1)
        low, high = centres - halves[:, None], centres + halves[:, None]
        price = reach * (1 + 0.35 * np.abs(turn)) + 5 * np.abs(turn) + _covered(lines, cells, panel, low, high)
        price += _MISLEADING * _misleading(self.tips, heading, centres, halves)
        price += 4 * _OVERLAP * ((low < 0) | (high > panel)).any(axis=2)
        order = np.arange(len(lines))[:, None], np.argsort(price, axis=1, kind="stable")
        self.price, self.centres, self.joints = price[order], centres[order], joints[order]
        self.chosen = np.full(len(lines), -1)

    def insert(self, i: int) -> None:
        """Give label `i` its best spot, given the labels that have one."""
        others = np.flatnonzero(self.chosen >= 0)
        centres, room = self.centres[others, self.chosen[others]], self.halves[others] + self.halves[i]
        blocked = np.abs(self.centres[i, :, 0, None] - centres[:, 0]) < room[:, 0]
        blocked &= np.abs(self.centres[i, :, 1, None] - centres[:, 1]) < room[:, 1]
        spots = np.argsort(blocked.any(axis=1), kind="stable")[:_SHORTLIST]
        total = self.price[i, spots] + self._clashes(np.full(len(spots), i), spots, others).sum(axis=1)
        self.chosen[i] = spots[total.argmin()]

    def costs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each label's share of the total cost, and what each pair of labels pays."""
        labels = np.arange(len(self.tips))
        clashes = self._clashes(labels, self.chosen, labels)
        np.fill_diagonal(clashes, 0)
        return self.price[labels, self.chosen] + clashes.sum(axis=1) / 2, clashes

    def _clashes(self, labels: np.ndarray, spots: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return what each of `labels`, in its entry of `spots`, pays for each of the placed `others`."""
        tip, joint, centre, half = (part.T[:, :, None] for part in self._parts(labels, spots))
        tip2, joint2, centre2, half2 = (part.T[:, None] for part in self._parts(others, self.chosen[others]))
        overlap = (np.abs(centre - centre2) < half + half2).all(axis=0)
        through = _pierces(tip, joint, centre2, half2) | _pierces(tip2, joint2, centre, half)
        crossing = _straddles(tip, joint, tip2, joint2) & _straddles(tip2, joint2, tip, joint)
        return _OVERLAP * overlap + _THROUGH_TEXT * through + _CROSSING * crossing

    def _parts(self, labels: np.ndarray, spots: np.ndarray) -> tuple[np.ndarray, ...]:
        return self.tips[labels], self.joints[labels, spots], self.centres[labels, spots], self.halves[labels]


def _covered(lines: np.ndarray, cells: np.ndarray, panel: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return the price of what lies under each box, from a summed-area table with a bin per point."""
    shape = np.ceil(panel).astype(int)

    def count(points: np.ndarray) -> np.ndarray:
        inside = points[((points >= 0) & (points < shape)).all(axis=1)].astype(int)
        return np.bincount(inside @ [shape[1], 1], minlength=shape.prod()).reshape(shape)

    along = np.linspace(lines[:, 0], lines[:, 1], shape.max()).reshape(-1, 2)
    ink = _COVERED_TIP * count(lines[:, 1]) + _COVERED_LINE * (count(along) > 0)
    ink += np.minimum(count(cells), 1) * _COVERED_CELLS / max(len(cells), 1) ** 0.55
    table = np.pad(ink.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))
    x0, y0 = np.moveaxis(np.clip(low - 1, 0, shape).astype(int), 2, 0)
    x1, y1 = np.moveaxis(np.clip(high + 2, 0, shape).astype(int), 2, 0)
    return table[x1, y1] - table[x0, y1] - table[x1, y0] + table[x0, y0]


def _misleading(tips: np.ndarray, heading: np.ndarray, centres: np.ndarray, halves: np.ndarray) -> np.ndarray:
    """Tell the spots that seem to belong to another tip: it touches the leader, or a label that has none."""
    n = len(_TURNS)
    offset, ray = (tips - tips[:, None]).T[:, :, :, None], heading[:, :n].transpose(2, 0, 1)[:, None]
    along = (offset * ray).sum(axis=0)
    first = np.where((along > 2) & (np.abs(_cross(ray, offset)) < 3), along, np.inf).min(axis=0)
    touched = _REACHES[:, None] + 2 > first[:, None]
    beside = (np.abs(tips[:, None, None] - centres[:, :n]) < halves[:, None] + 4.5).all(axis=3)
    touched[:, 0] |= (beside & ~np.eye(len(tips), dtype=bool)[:, :, None]).any(axis=0)
    return touched.reshape(len(tips), -1)


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[0] * b[1] - a[1] * b[0]


def _straddles(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> np.ndarray:
    """Tell whether `c` and `d` lie on opposite sides of the line through `a` and `b`."""
    return _cross(b - a, c - a) * _cross(b - a, d - a) < 0


def _pierces(a: np.ndarray, b: np.ndarray, centre: np.ndarray, half: np.ndarray) -> np.ndarray:
    """Tell whether the segment from `a` to `b` meets a box: whether no axis separates the two."""
    arm, offset = (b - a) / 2, (a + b) / 2 - centre
    near = (np.abs(offset) < half + np.abs(arm)).all(axis=0)
    return near & (np.abs(_cross(arm, offset)) < half[0] * np.abs(arm[1]) + half[1] * np.abs(arm[0]))
