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
    found = np.zeros((size, 4))
    distance = np.empty(size)
    seen_from = np.full(size, -1)
    ascending = np.empty(size)
    for source in range(size):
        heap = [(0.0, np.int64(source))]
        reached = 0
        distance[source] = 0.0
        seen_from[source] = source
        while heap:
            far, cell = heapq.heappop(heap)
            if far > distance[cell]:
                continue
            ascending[reached] = far
            reached += 1
            for edge in range(starts[cell], starts[cell + 1]):
                target = targets[edge]
                further = far + lengths[edge]
                if seen_from[target] != source or further < distance[target]:
                    distance[target] = further
                    seen_from[target] = source
                    heapq.heappush(heap, (further, target))
        found[source, 0] = ascending[reached - 1]
        found[source, 1] = ascending[(9 * reached) // 10]
        found[source, 2] = ascending[:reached].sum()
        found[source, 3] = reached - 1
    return found


@njit(cache=True, nogil=True)
def run_counts(starts: Indices, targets: Indices, members: Indices) -> Floats:
    """For one connected group, the end-to-end runs by their number of hops.

    Pairs at each distance are runs, less one for each of their cells that ends a longer pair.
    """
    size = len(members)
    pairs = np.zeros(size)
    used = np.zeros(size)
    hops = np.empty(len(starts), np.int64)
    queue = np.empty(size, np.int64)
    for source in members:
        for cell in members:
            hops[cell] = -1
        hops[source] = 0
        queue[0] = source
        queued = 1
        for place in range(size):
            cell = queue[place]
            pairs[hops[cell]] += 0.5
            for edge in range(starts[cell], starts[cell + 1]):
                if hops[targets[edge]] < 0:
                    hops[targets[edge]] = hops[cell] + 1
                    queue[queued] = targets[edge]
                    queued += 1
        for shorter in range(hops[queue[size - 1]]):
            used[shorter] += 1
    pairs[0] = 0
    return np.maximum(pairs - used, 0)
