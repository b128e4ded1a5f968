"""PageRank and a graph convolution on a sparse matrix. The same two functions run on SciPy's arrays.

python examples/graphs.py [graph.mtx]
"""

import sys

import numpy as np

import opweave as ow


def skewed_edges(nodes=500_000, edges=5_100_000, seed=0):
    """The targets and sources of a random graph. Both degrees follow a power law: a few nodes have a huge one."""
    rng = np.random.default_rng(seed)
    return [rng.permutation(nodes)[(nodes * rng.random(edges) ** 3).astype(np.int64)] for _ in range(2)]


def pagerank(xp, links, steps=30, damping=0.85, tolerance=1e-6):
    """`links[i, j]` is the weight of the edge from j to i. A node with no way out passes its rank to all."""
    nodes, leaving = links.shape[0], links.sum(axis=0)
    is_dead_end = leaving == 0
    shares = damping / xp.where(is_dead_end, 1, leaving)
    ranks = xp.full(nodes, 1 / nodes, dtype=links.dtype)
    for _ in range(steps):
        stranded = xp.sum(xp.where(is_dead_end, ranks, 0))
        before, ranks = ranks, links @ (ranks * shares) + (1 - damping + damping * stranded) / nodes
        if xp.sum(abs(ranks - before)) < tolerance:
            break
    return ranks


def convolve(xp, links, degrees, features, weight):
    """One layer of a graph convolutional network, in which each node also counts as its own neighbour."""
    scale = 1 / xp.sqrt(degrees[:, None] + 1)
    messages = features @ weight * scale
    return xp.maximum((links @ messages + messages) * scale, 0)


def main(path=None):
    if path:
        links = ow.sparse.read_matrix_market(path, dtype=ow.float32)
    else:
        targets, sources = skewed_edges()
        links = ow.sparse.coo(targets, sources, ow.ones(len(targets)), (500_000, 500_000))
    print(links)
    best = ow.topk(pagerank(ow, links), min(5, len(links)))
    for rank, node in zip(*(each.tolist() for each in best)):
        print(f"node {node} has the rank {rank:.5f}")

    rng = ow.random.default_rng(0)
    features = rng.standard_normal((len(links), 32), dtype=ow.float32)
    weight = rng.standard_normal((32, 32), dtype=ow.float32).requires_grad_()
    loss = convolve(ow, links, links.sum(axis=1), features, weight).mean()
    loss.backward()
    print(f"mean activation {loss:.4f}, largest gradient {abs(weight.grad).max():.4f}")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:2])
    except (OSError, ValueError) as error:
        sys.exit(f"graphs.py: {error}")
