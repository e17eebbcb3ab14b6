"""Picking, from rough scores, every gallery photo that could be among a query's best."""

from collections.abc import Iterator

import torch
from torch import Tensor

from fgir.scoring.order import top_values
from fgir.scoring.sifting import group_maxima, members_reaching, reaching
from fgir.scoring.tiles import Tile

LISTED_AT_ONCE = {"cpu": 512, "cuda": 16384}


def groups_for(depth: int) -> int:
    """Enough groups that a query's best `depth` photos mostly fall in different ones."""
    return max(128, 1 << (5 * depth // 2 - 1).bit_length())


def longest_lists(depths: Tensor) -> Tensor:
    """A query with more candidates than this is left to a finer precision."""
    return 4 * depths + 256


class Shortlist:
    """The candidates of one span of queries, as tiles of their rough scores come by.

    For each query it keeps the best score seen in each group of columns. These are scores of different photos,
    so the depth-th best of them is a bar that the depth-th best photo reaches. A photo further below that bar
    than twice the tiles' error can neither beat nor tie the depth-th best exact score, and is let go.
    """

    def __init__(self, depths: Tensor, groups: int) -> None:
        self.depths = depths
        self.open = depths > 0
        """False for a query that nobody asked about, or with too many near-ties for this precision."""
        self._groups, self._deepest = groups, max(1, int(depths.max()))
        self._found: list[tuple[Tensor, ...]] = []
        self._room = 8 * int(depths.sum())
        self._tiles, self._next_raise = 0, 2

    def add(self, tile: Tile) -> None:
        self._error, self._dtype = tile.error, tile.scores.dtype
        if not self._tiles:
            self._best = group_maxima(tile.scores, self._groups).float().contiguous()
            self._raise_bars()
        self._tiles += 1
        scores = self._comparable(tile.scores)
        rows, group = self._promising_groups(scores)
        rows, columns, values = members_reaching(scores, self._floors_like(scores), self._groups, rows, group)
        self._found.append((rows.int(), columns.int() + tile.columns.start, _as_floats(values)))
        if sum(len(part[0]) for part in self._found) > self._room:
            self._prune()

    def lists(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Some open queries at a time, with their candidates by position, padded with -1."""
        self._raise_bars()
        self._prune()
        rows, columns, _ = self._found.pop()
        columns = ((rows.long() << 32) + columns).sort().values & (2**32 - 1)
        counts = torch.bincount(rows, minlength=len(self.open))
        starts = counts.cumsum(0) - counts
        order = counts.argsort()  # Lists of like length share a block, so little is padding.
        order = order[self.open[order]]
        for some in order.split(LISTED_AT_ONCE[order.device.type]) if len(order) else ():
            steps = torch.arange(int(counts[some[-1]]), device=some.device)
            listed = columns[(starts[some, None] + steps).clamp(max=len(columns) - 1)]
            yield some, listed.where(steps < counts[some, None], -1)

    def _comparable(self, scores: Tensor) -> Tensor:
        """Against a positive floor, bf16 numbers compare as their bits do, and integers are five times faster."""
        if scores.dtype != torch.bfloat16:
            return scores
        return scores.view(torch.int16) if (self._floors() > 0).all() else scores.float()

    def _promising_groups(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The rows and groups whose maximum reaches the floor, once those maxima have raised it."""
        maxima = group_maxima(scores, self._groups)
        rows, group = reaching(maxima, self._floors_like(scores))
        tops = _as_floats(maxima[rows, group])
        self._best.view(-1).scatter_reduce_(0, rows * self._groups + group, tops, "amax")
        if self._tiles >= self._next_raise:  # The more a query has seen, the more slowly its bar rises.
            self._next_raise = self._tiles + self._tiles // 6
            self._raise_bars()
        kept = (tops >= self._floors().float()[rows]).nonzero()[:, 0]
        self.open &= torch.bincount(rows[kept], minlength=len(self.open)) <= self._groups * 7 // 8
        kept = kept[self.open[rows[kept]]]
        return rows[kept], group[kept]

    def _raise_bars(self) -> None:
        ranked = top_values(self._best.clone(), self._deepest)
        self._bars = ranked.gather(1, (self.depths[:, None] - 1).clamp(min=0))[:, 0]

    def _floors(self) -> Tensor:
        """The bar may have been rounded up. Rounding the floor as the scores were keeps their order."""
        floors = self._bars - torch.finfo(self._dtype).eps / 2 * self._bars.abs() - 2 * self._error
        return floors.to(self._dtype).where(self.open, torch.inf)

    def _floors_like(self, scores: Tensor) -> Tensor:
        floors = self._floors()
        return floors.to(scores.dtype) if scores.is_floating_point() else floors.view(scores.dtype)

    def _prune(self) -> None:
        rows, columns, values = map(torch.cat, zip(*self._found, strict=True))
        kept = values >= self._floors().float()[rows]
        self.open &= torch.bincount(rows[kept], minlength=len(self.open)) <= longest_lists(self.depths)
        places = (kept & self.open[rows]).nonzero()[:, 0]
        self._found = [(rows[places], columns[places], values[places])]
        self._room = max(self._room, 2 * len(places))


def _as_floats(values: Tensor) -> Tensor:
    return (values.view(torch.bfloat16) if values.dtype == torch.int16 else values).float()
