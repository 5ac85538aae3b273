"""TTIS as slowly and plainly as it can be written, in float64."""

import math
from fractions import Fraction

import numpy as np
import torch


def squared(points, target):
    return ((points.astype(np.float64) - target) ** 2).sum(axis=1)


def inertia(points, labels):
    points = points.astype(np.float64)
    return sum(squared(points[labels == c], points[labels == c].mean(0)).sum() for c in set(labels))


def means(points, labels, weights):
    members = (labels == c for c in range(labels.max() + 1))
    return np.array([np.average(points[m], axis=0, weights=weights[m]) for m in members])


def kmeans(points, draws, weights=None):
    """Greedy k-means++ from the given uniform draws (starts, K, trials), then Lloyd."""
    points, outcomes = points.astype(np.float64), []
    weights = np.ones(len(points), int) if weights is None else weights
    for start in draws:
        centres = [points[int(start[0, 0] * len(points))]]
        for trials in start[1:]:
            nearest = np.min([squared(points, centre) for centre in centres], axis=0)
            running = np.cumsum(weights * nearest)
            drawn = np.searchsorted(running, trials * running[-1], side="right")
            best = min(
                drawn, key=lambda i: weights @ np.minimum(nearest, squared(points, points[i]))
            )
            centres.append(points[best])
        labels = None
        while True:
            new = np.argmin([squared(points, centre) for centre in centres], axis=0)
            if labels is not None and (new == labels).all():
                break
            labels = new
            centres = means(points, labels, weights)
        outcomes.append(labels)
    return min(outcomes, key=lambda own: inertia(points.repeat(weights, 0), own.repeat(weights)))


def farthest_order(points, first):
    order, nearest = [first], np.full(len(points), np.inf)
    while len(order) < len(points):
        nearest = np.minimum(nearest, squared(points, points[order[-1]]))
        nearest[order] = -1
        order.append(int(nearest.astype(np.float32).argmax()))
    return order


def select(features, clusters, subclusters, ratio, scores=None):
    """The rows kept, and each sub-cluster's first row."""
    queue, starts, seen = [], [], []
    for subcluster in range(subclusters.max() + 1):
        rows = np.flatnonzero(subclusters == subcluster)
        points, size, parent = features[rows].astype(np.float64), len(rows), clusters[rows[0]]
        central = -squared(points, points.mean(axis=0)).astype(np.float32)
        first = int(np.argmax(central if scores is None else scores[rows]))
        starts.append(rows[first])
        turn = seen.count((parent, size))
        seen.append((parent, size))
        for step, position in enumerate(farthest_order(points, first)):
            queue.append((Fraction(step, size), -size, turn, parent, rows[position]))
    budget = max(1, math.ceil(Fraction(str(ratio)) * len(features)))
    return sorted(entry[-1] for entry in sorted(queue)[:budget]), starts


def evidence(patch_logits):
    ranked = [sorted(map(float, logits)) for logits in patch_logits]
    return np.array([row[-1] - math.log(sum(map(math.exp, row[:-1]))) for row in ranked])


@torch.no_grad()
def blend(model, features, selections, temperature):
    """Each view's probabilities, the weights, and the blend's probabilities."""
    embeddings = [model.pool(torch.tensor(features[rows]))[0] for rows in selections]
    each = torch.stack([model.classify(e).double().softmax(0) for e in embeddings])
    weights = (-torch.special.entr(each).sum(1) / temperature).softmax(0)
    mixed = sum(float(w) * e for w, e in zip(weights, embeddings, strict=True))
    return each.numpy(), weights.numpy(), model.classify(mixed).softmax(0).numpy()
