"""Exact scores for every photo that could matter to a query, found in the cheapest way that is safe.

Each query tries the fastest precision first. One with too many near-ties moves on to float32, and then to
exact scores against the whole gallery, so the worst case costs little more than brute force.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import torch
from torch import Tensor

from fgir.progress import track
from fgir.scoring.cosines import UnitVectors, fill_cosines, listed_cosines, rows_at_once, spans
from fgir.scoring.shortlist import Shortlist, groups_for, longest_lists
from fgir.scoring.tiles import rough_types, sweep, sweep_size, swept_queries, tile_spans

MIN_QUERIES = 64
MIN_GALLERY = 2048
GALLERY_PER_RANK = 64
"""Rescoring one candidate costs about as much as this many scores in a matrix product."""
DEPTH_TIERS = (0, 100, 400)
"""Deep shortlists get a sweep of their own, so that a few large classes do not slow all queries down."""
BLOCK_SCORES = 2**25
HELD_GALLERY = 2**26
TRIAL_FROM_QUERIES, TRIAL_QUERIES, TRIAL_GALLERY = 1024, 64, 16384
GALLERY_PER_SPARE = 512
"""A needless candidate costs about as much as bf16 saves on this many scores."""


@dataclass(frozen=True)
class Candidates:
    rows: Tensor
    columns: Tensor | None
    """Each query's gallery positions, rising and padded with -1. None stands for the whole gallery."""
    scores: Tensor
    """Valid until the next block is asked for."""


def find_candidates(queries: UnitVectors, gallery: UnitVectors, depths: Tensor) -> Iterator[Candidates]:
    """For each query, at least its `depths` best photos and all that tie with them. Queries come in any order."""
    done = torch.zeros_like(depths, dtype=torch.bool)
    shallow = depths <= len(gallery) // GALLERY_PER_RANK
    dtypes = rough_types(gallery.device) if len(gallery) >= MIN_GALLERY else []
    for dtype, (above, most) in product(dtypes, pairwise(DEPTH_TIERS)):
        rows = (shallow & ~done & (above < depths) & (depths <= most)).nonzero()[:, 0]
        if len(rows) < MIN_QUERIES:
            continue
        groups = groups_for(int(depths[rows].max()))
        if dtype == torch.bfloat16 and not _bf16_pays(queries, gallery, rows, depths, groups):
            continue
        for band in rows.split(min(sweep_size(gallery), BLOCK_SCORES // groups)):
            for found, columns in _shortlisted(queries, gallery, band, depths[band], dtype, groups):
                done[found] = True
                yield Candidates(
                    found, columns, listed_cosines(queries, gallery, found, columns.clamp(min=0))
                )
    yield from whole_gallery(queries, gallery, (~done).nonzero()[:, 0])


def whole_gallery(queries: UnitVectors, gallery: UnitVectors, rows: Tensor) -> Iterator[Candidates]:
    """Brute force. Blocks are tall for the product's sake, and are handed on in parts that fit a cache."""
    if not len(rows):
        return
    height = min(len(rows), max(1, BLOCK_SCORES // len(gallery)), 8 * rows_at_once(4096, gallery.device))
    parts = list(spans(len(gallery), 8 * rows_at_once(max(height, gallery.dimensions), gallery.device)))
    reused = len(rows) > height and len(gallery) * gallery.dimensions <= HELD_GALLERY
    held = [gallery.whole(part) for part in parts] if reused else None
    scores = torch.empty(height, len(gallery), dtype=torch.float32, device=gallery.device)
    with track("Ranking", len(rows), "queries") as advance:
        for block in rows.split(height):
            vectors = queries.whole(block)
            for part, others in zip(parts, held or map(gallery.whole, parts), strict=True):
                fill_cosines(scores[: len(block), part], vectors, others)
            for some in spans(len(block), rows_at_once(len(gallery) // 16 + 1, gallery.device)):
                yield Candidates(block[some], None, scores[some])
            advance(len(block))


def _bf16_pays(queries: UnitVectors, gallery: UnitVectors, rows: Tensor, depths: Tensor, groups: int) -> bool:
    """Try a sample. Vectors that crowd together, as pooled activations do, give lists too long to be worth it."""
    if len(rows) < TRIAL_FROM_QUERIES:
        return True
    rows = rows[:: len(rows) // TRIAL_QUERIES]
    sample = gallery.subset(torch.arange(0, len(gallery), -(-len(gallery) // TRIAL_GALLERY)))
    room = longest_lists(depths[rows])
    lengths = torch.zeros_like(depths).index_put_((rows,), room)
    for found, columns in _shortlisted(queries, sample, rows, depths[rows], torch.bfloat16, groups):
        lengths[found] = (columns >= 0).sum(1)
    # The whole gallery has more near-ties than the sample, and its lists must still fit.
    affordable = (room / 3).clamp(max=len(gallery) / GALLERY_PER_SPARE)
    return bool((lengths - depths)[rows].sum() <= affordable.sum())


def _shortlisted(
    queries: UnitVectors, gallery: UnitVectors, rows: Tensor, depths: Tensor, dtype: torch.dtype, groups: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """Those of `rows` that one sweep settles, with their lists."""
    swept, places = swept_queries(queries, gallery, rows)
    all_rows, all_depths = rows.new_zeros(2, len(swept))
    all_rows[places], all_depths[places] = rows, depths
    shortlists = {span.start: Shortlist(all_depths[span], groups) for span in tile_spans(swept)}
    n_open = {start: int(each.open.sum()) for start, each in shortlists.items()}
    with track("Searching", len(shortlists) * len(tile_spans(gallery)), "tiles") as advance:
        for tile in sweep(swept, gallery, dtype, groups):
            shortlist = shortlists[tile.rows.start]
            shortlist.add(tile)
            n_open[tile.rows.start] = int(shortlist.open.sum())
            if sum(n_open.values()) < len(rows) / 5:  # This precision cannot tell these vectors apart.
                return
            advance(1)
    for start in list(shortlists):
        for some, columns in shortlists.pop(start).lists():
            yield all_rows[start + some], columns
