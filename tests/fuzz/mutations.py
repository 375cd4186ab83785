"""A mutator that works on words and lines, so that much of what it makes passes a reader's first checks."""

import contextlib
import copy
import json
import random
import re
import struct

import yaml

WORD = re.compile(rb"[A-Za-z_][\w.]*|\d+|\s+|.", re.DOTALL)
EDGES = [0, 1, 2, 7, 8, 17, 32, 65, 255, 2**31 - 1, 2**31, 2**32, 2**62, 2**63 - 1, 2**63, 2**64 - 1]


def words_of(seeds):
    """In a fixed order, and each once."""
    return list(dict.fromkeys(word for seed in seeds for word in WORD.findall(seed) if word.strip()))


def trees_of(seeds):
    """The seeds that are maps in YAML or JSON."""
    trees = []
    for seed in seeds:
        with contextlib.suppress(yaml.YAMLError):
            trees.append(yaml.load(seed, yaml.CSafeLoader))
    return [tree for tree in trees if isinstance(tree, dict)]


def places_in(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from places_in(value)


def grafts(trees, count, seed=0):
    """Trees in which values have moved, most often to a place like the one that they had."""
    generator, by_role = random.Random(seed), {}

    def role(parent, key):
        return type(parent[key]) if isinstance(parent[key], dict) or isinstance(key, int) else key

    for tree in trees:
        for parent, key in places_in(tree):
            by_role.setdefault(role(parent, key), []).append(parent[key])
    others = [*by_role.values(), EDGES, [None, [], "", -1]]
    for _ in range(count):
        tree = json.loads(json.dumps(generator.choice(trees)))
        for parent, key in generator.choices(list(places_in(tree)), k=generator.choice([1, 1, 2])):
            alike = by_role.get(role(parent, key)) if generator.random() < 0.75 else None
            parent[key] = copy.deepcopy(generator.choice(alike or generator.choice(others)))
        yield json.dumps(tree).encode()


def mutations(seeds, count, seed=0):
    generator, vocabulary = random.Random(seed), words_of(seeds)
    names = [word for word in vocabulary if word[:1].isalpha()]

    def similar(word):
        if word.isdigit():
            return b"%d" % (generator.choice(EDGES) * generator.choice([1, 1, 1, -1]))
        return generator.choice(names if word[:1].isalpha() else vocabulary)

    def change_word(data):
        words = WORD.findall(data) or [b""]
        at = generator.choice([i for i, word in enumerate(words) if word[:1].isalnum()] or [0])
        words[at] = similar(words[at] if generator.random() < 0.9 else b",")
        return b"".join(words)

    def change_line(data):
        lines = data.split(b"\n")
        at = generator.randrange(len(lines))
        other = generator.choice(generator.choice(seeds).split(b"\n"))
        indent = lines[at].removesuffix(lines[at].lstrip())
        lines[at : at + generator.randrange(2)] = [indent + other.lstrip()] * generator.randrange(3)
        return b"\n".join(lines)

    def change_bytes(data):
        at, size = generator.randrange(min(len(data), 600) + 1), generator.choice([1, 4, 8])
        return data[:at] + struct.pack("<Q", generator.choice(EDGES))[:size] + data[at + size :]

    def cut(data):
        start, end = sorted(generator.randrange(len(data) + 1) for _ in range(2))
        return data[:start] + data[end:] * generator.randrange(2)

    trees = trees_of(seeds) if seeds[-1].startswith((b"{\n", b"---")) else []
    grafted = count // 2 if trees else 0
    yield from grafts(trees, grafted, seed)
    for _ in range(count - grafted):
        data = generator.choice(seeds)
        weights = [2, 0, 7, 1] if b"\0" in data else [12, 5, 1, 1]
        for change in generator.choices(
            [change_word, change_line, change_bytes, cut], weights, k=generator.choice([1, 1, 2, 3])
        ):
            data = change(data)
        yield data
