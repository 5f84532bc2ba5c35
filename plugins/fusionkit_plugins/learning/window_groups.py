"""Sorts the embeddings of a recording's windows into groups that may be different voices."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from fusionkit import Array
from fusionkit_plugins.learning.vectors import unit

_BLOCK_SECONDS = 60
_SEED_SECONDS = 5
_MOST_SEEDS = 8
# Two groups of one voice stand apart by chance: by about this much, over the seconds in each.
_CHANCE_SECONDS = 1.5


def window_groups(windows: Array, step: float, separation: float, least: float) -> Array:
    """A group number for each window. One begins every `step` seconds.

    Groups hold `least` seconds, and any two stand `separation` apart: that is half the squared
    distance between their means, over the variance within them. A minute is clustered at a time,
    and joined to the groups so far, so that time and memory follow the length.
    """
    vectors, shortest = unit(windows), least / step
    if len(vectors) < 2 * shortest:
        return np.zeros(len(vectors), int)
    sums, counts = vectors[:0], np.empty(0)
    for block in np.array_split(vectors, int(np.ceil(len(vectors) * step / _BLOCK_SECONDS))):
        seeds = int(np.clip(len(block) * step / _SEED_SECONDS, 2, _MOST_SEEDS))
        labels = fcluster(linkage(block, "ward"), seeds, "maxclust")
        own = _merged(*_totals(block, labels), step, separation)
        own = _totals(block, _settled(block, own[0], shortest))
        sums, counts = _merged(np.r_[sums, own[0]], np.r_[counts, own[1]], step, separation)
    while True:
        labels = _settled(vectors, sums, shortest)
        sums, _ = _merged(*_totals(vectors, labels), step, separation)
        if len(sums) == labels.max() + 1:
            return labels


def _totals(vectors: Array, labels: Array) -> tuple[Array, Array]:
    members = labels == np.unique(labels)[:, None]
    return members.astype(vectors.dtype) @ vectors, members.sum(1)


def _merged(sums: Array, counts: Array, step: float, separation: float) -> tuple[Array, Array]:
    """Joins the closest two groups, until all stand apart."""
    while len(sums) > 1:
        means = sums / counts[:, None]
        products = means @ means.T
        lengths = products.diagonal()
        scatter = counts * (1 - lengths)
        variance = np.add.outer(scatter, scatter) / np.add.outer(counts, counts)
        apart = (np.add.outer(lengths, lengths) / 2 - products) / np.maximum(variance, 1e-6)
        apart -= _CHANCE_SECONDS / step * np.add.outer(1 / counts, 1 / counts)
        np.fill_diagonal(apart, np.inf)
        first, second = divmod(int(apart.argmin()), len(apart))
        if apart[first, second] >= separation:
            break
        sums[first] += sums[second]
        counts[first] += counts[second]
        sums, counts = np.delete(sums, second, 0), np.delete(counts, second)
    return sums, counts


def _settled(vectors: Array, sums: Array, shortest: float) -> Array:
    """Each window's nearest group, by k-means. A group that is left too small is given up."""
    labels, rounds = np.zeros(len(vectors), int), 3
    while rounds and len(sums) > 1:
        labels = (vectors @ unit(sums).T).argmax(1)
        sums, counts = _totals(vectors, labels)
        if counts.min() < shortest:
            sums = np.delete(sums, counts.argmin(), 0)
        else:
            rounds -= 1
    return np.unique(labels, return_inverse=True)[1] if len(sums) > 1 else labels * 0
