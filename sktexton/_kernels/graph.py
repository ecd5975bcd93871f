"""The overlap of reciprocal neighbourhoods, worked out only for the hits at hand."""

import numpy as np

from . import kernel

Graph = tuple[np.ndarray, np.ndarray, np.ndarray]  # Neighbours, distances, the last distances.


@kernel
def overlaps(graph: Graph, hits: np.ndarray, distances: np.ndarray, n_pooled: int) -> np.ndarray:
    """Return the Bhattacharyya overlap of each query's pooled neighbourhood with each hit's."""
    neighbors, lengths, radii = graph
    n_near = min(neighbors.shape[1], hits.shape[1])
    found = np.zeros(hits.shape)
    asked, offered = np.zeros(len(radii), np.float32), np.zeros(len(radii), np.float32)
    room = (1 + n_pooled) * (1 + neighbors.shape[1])
    in_asked, in_offered = np.empty(room, np.int64), np.empty(room, np.int64)
    for i in range(len(hits)):
        near = hits[i, :n_near]
        n_asked = _pool(graph, np.int32(-1), near, distances[i], n_pooled, asked, in_asked)
        for j, hit in enumerate(hits[i]):
            n = _pool(graph, hit, neighbors[hit], lengths[hit], n_pooled, offered, in_offered)
            for member in in_offered[:n]:
                found[i, j] += np.sqrt(asked[member] * offered[member])
                offered[member] = 0
        for member in in_asked[:n_asked]:
            asked[member] = 0
    return found


@kernel
def _pool(
    graph: Graph,
    own: int,
    near: np.ndarray,
    distances: np.ndarray,
    n_pooled: int,
    shares: np.ndarray,
    members: np.ndarray,
) -> int:
    """Share a weight of 1 among a neighbourhood and those of its nearest; count the members."""
    neighbors, lengths, radii = graph
    n = _spread(radii, own, near, distances, shares, members, np.int64(0))
    n_parts = int(n > 0)
    for other in near[:n_pooled]:
        n = _spread(radii, other, neighbors[other], lengths[other], shares, members, n)
        n_parts += 1
    for member in members[:n]:
        shares[member] /= n_parts
    return n


@kernel
def _spread(
    radii: np.ndarray,
    own: int,
    near: np.ndarray,
    distances: np.ndarray,
    shares: np.ndarray,
    members: np.ndarray,
    n: int,
) -> int:
    """Share a weight of 1 among ``own``, unless it is -1, and those near that have it in reach."""
    size = int(own >= 0)
    for j in range(len(near)):
        size += distances[j] <= radii[near[j]]
    for j in range(-int(own >= 0), len(near)):
        member = own if j < 0 else near[j]
        if j < 0 or distances[j] <= radii[member]:
            if shares[member] == 0:
                members[n] = member
                n += 1
            shares[member] += 1 / size
    return n
