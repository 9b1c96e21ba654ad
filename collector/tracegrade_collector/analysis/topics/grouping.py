"""Groups requests by meaning, and names each group with its own words."""

import math
import re
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from tracegrade_collector.analysis.topics.requests import gist_of

Vectors = NDArray[np.float32]

FEWEST_REQUESTS = 3
_REMEMBERED = 30_000
_NAME_WORDS, _CANDIDATE_WORDS = 3, 12
_WEAKEST_WORD = 0.15  # of the best word's score
# Long messages share greetings and small talk, so two of them seem this much more alike than two short ones.
_LENGTH_BIAS, _SHORT, _LONG = 0.14, 30, 70
_STEM = 5  # words that start with this many equal letters count as one in a name
_WORD = re.compile(r"[^\s!-@\[-`{-¿\u2000-\u206f\u3000-\u303f\uff00-\uff20]{3,30}")  # \w would split at vowel signs


@dataclass(frozen=True)
class Group:
    members: list[int]  # positions among the requests, the most typical first
    words: list[str]
    vectors: Vectors  # of the members


class Grouper:
    def __init__(self, encode: Callable[[Sequence[str]], Vectors], similarity: float) -> None:
        self._encode, self.similarity = encode, similarity
        self._vectors: OrderedDict[str, Vectors] = OrderedDict()

    def group(self, requests: Sequence[str]) -> list[Group]:
        """The largest first. Their order does not matter, and rare requests are in no group."""
        askers: dict[str, list[int]] = defaultdict(list)
        for position, request in enumerate(requests):
            if gist := gist_of(request):
                askers[gist].append(position)
        if not (gists := sorted(askers)):
            return []
        vectors = self._vectors_of(gists)
        words = [set(_WORD.findall(gist.lower())) for gist in gists]
        asked = [len(askers[gist]) for gist in gists]
        everywhere = _word_counts(words, asked, range(len(gists)))
        groups = []
        for rows in self._clusters(vectors):
            if sum(asked[row] for row in rows) >= FEWEST_REQUESTS:
                members = np.repeat(vectors[rows], [asked[row] for row in rows], axis=0)
                centre = members.mean(axis=0)
                rows.sort(key=lambda row: -round(float(vectors[row, :-1] @ centre[:-1]), 4))
                here = _word_counts(words, asked, rows)
                scores = {word: count * math.log(1 + sum(asked) / everywhere[word]) for word, count in here.items()}
                name = self._name(scores, centre) or [gists[rows[0]][:40]]
                groups.append(Group([position for row in rows for position in askers[gists[row]]], name, members))
        return sorted(groups, key=lambda group: (-len(group.members), group.words))

    def similarities(self, requests: Sequence[str], groups: Sequence[Group]) -> list[list[float]]:
        """Of each request to each group: a tenth of the members are at least this similar to it."""
        if not (requests and groups):
            return [[] for _ in requests]
        vectors = self._vectors_of(list(map(gist_of, requests)))
        columns = [np.quantile(_similarities(vectors, group.vectors), 0.9, axis=1) for group in groups]
        return [list(map(float, row)) for row in zip(*columns, strict=True)]

    def _clusters(self, vectors: Vectors) -> list[list[int]]:
        """Two clusters merge for as long as their members' mean similarity is high enough."""
        if len(vectors) == 1:
            return [[0]]
        distances = np.clip(1 - squareform(_similarities(vectors, vectors), checks=False), 0, 2)
        clusters = defaultdict(list)
        for row, label in enumerate(fcluster(linkage(distances, "average"), 1 - self.similarity, "distance")):
            clusters[label].append(row)
        return list(clusters.values())

    def _name(self, scores: dict[str, float], centre: Vectors) -> list[str]:
        """Weighing words by how near they are to the group's meaning leaves out "would" and "the" in any language."""
        candidates = sorted(scores, key=lambda word: (-scores[word], word))[:_CANDIDATE_WORDS]
        if not candidates:
            return []
        nearness = np.maximum(0, self._vectors_of(candidates)[:, :-1] @ centre[:-1])
        fit = {word: scores[word] * float(near) ** 2 for word, near in zip(candidates, nearness, strict=True)}
        by_stem: dict[str, str] = {}
        for word in sorted(candidates, key=lambda word: -fit[word]):
            if fit[word] >= _WEAKEST_WORD * max(fit.values()):
                by_stem.setdefault(word[:_STEM], word)
        return list(by_stem.values())[:_NAME_WORDS]

    def _vectors_of(self, texts: Sequence[str]) -> Vectors:
        """Each is the direction of the text's meaning, and then a number from 0 to 1 for its length."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            for text, vector in zip(new, self._encode(new), strict=True):
                length = np.clip((len(text) - _SHORT) / (_LONG - _SHORT), 0, 1)
                self._vectors[text] = np.append(vector / (np.linalg.norm(vector) or 1), length).astype(np.float32)
        vectors = np.array([self._vectors[text] for text in texts])
        for text in texts:
            self._vectors.move_to_end(text)
        while len(self._vectors) > _REMEMBERED:
            self._vectors.popitem(last=False)
        return vectors


def _similarities(these: Vectors, those: Vectors) -> Vectors:
    """The cosine of each pair, less the bias of their lengths."""
    weights = np.append(np.ones(these.shape[1] - 1), -_LENGTH_BIAS).astype(np.float32)
    return (these * weights) @ those.T


def _word_counts(words: Sequence[set[str]], asked: Sequence[int], rows: Iterable[int]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for row in rows:
        counts.update(dict.fromkeys(words[row], asked[row]))
    return counts
