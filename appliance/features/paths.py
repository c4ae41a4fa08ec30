"""Searches from every cell of a graph, compiled. Memory follows the cells, not their pairs."""

import heapq
from typing import TypeAlias

import numpy as np
from numba import njit
from numpy.typing import NDArray

from appliance.features.statistics import Floats

Indices: TypeAlias = NDArray[np.int64]


@njit(cache=True, nogil=True)
def shortest_paths(starts: Indices, targets: Indices, lengths: Floats) -> Floats:
    """Per cell: its longest path, the longest of its shortest 90%, their sum and their number."""
    size = len(starts) - 1
    found, distance = np.zeros((size, 4)), np.empty(size)
    seen_from, ascending = np.full(size, -1), np.empty(size)
    for source in range(size):
        heap, reached = [(0.0, np.int64(source))], 0
        distance[source], seen_from[source] = 0.0, source
        while heap:
            far, cell = heapq.heappop(heap)
            if far > distance[cell]:
                continue
            ascending[reached] = far
            reached += 1
            for edge in range(starts[cell], starts[cell + 1]):
                target, further = targets[edge], far + lengths[edge]
                if seen_from[target] != source or further < distance[target]:
                    distance[target], seen_from[target] = further, source
                    heapq.heappush(heap, (further, target))
        found[source, 0], found[source, 1] = ascending[reached - 1], ascending[(9 * reached) // 10]
        found[source, 2], found[source, 3] = ascending[:reached].sum(), reached - 1
    return found


@njit(cache=True, nogil=True)
def run_counts(starts: Indices, targets: Indices, members: Indices) -> Floats:
    """For one connected group, the end-to-end runs by their number of hops.

    Pairs at each distance are runs, less one for each of their cells that ends a longer pair.
    """
    size = len(members)
    pairs, used = np.zeros(size), np.zeros(size)
    hops, queue = np.empty(len(starts), np.int64), np.empty(size, np.int64)
    for source in members:
        for cell in members:
            hops[cell] = -1
        hops[source], queue[0], queued = 0, source, 1
        for place in range(size):
            cell = queue[place]
            pairs[hops[cell]] += 0.5
            for edge in range(starts[cell], starts[cell + 1]):
                if hops[targets[edge]] < 0:
                    hops[targets[edge]], queue[queued] = hops[cell] + 1, targets[edge]
                    queued += 1
        for shorter in range(hops[queue[size - 1]]):
            used[shorter] += 1
    pairs[0] = 0
    return np.maximum(pairs - used, 0)
