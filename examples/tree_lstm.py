"""A child-sum TreeLSTM (Tai, Socher and Manning, 2015) over a tree of word vectors.

The recursion, the list of children and the cell are all one native call.
"""

# Kernels' annotations are not Python's types.
# mypy: disable-error-code="no-untyped-def, name-defined, valid-type, assignment"
from typing import Any, NamedTuple

import numpy as np

import nybble as ny
from nybble import List, Tree, f32


class Weights(NamedTuple):
    from_input: f32["4 * h", "d"]  # For the input, output, update and forget gates.
    from_children: f32["3 * h", "h"]
    from_child: f32["h", "h"]
    bias: f32["4 * h"]


@ny.kernel
def tree_lstm(tree: Tree[f32["d"]], weights: Weights):
    """The hidden state and the cell of the root."""
    size = len(weights.from_child)
    gates = ny.linear(tree.value, weights.from_input, weights.bias)

    def add_child(sums, child):
        hidden, cell = tree_lstm(child, weights)
        forget = ny.sigmoid(gates[3 * size :] + ny.linear(hidden, weights.from_child))
        return sums[0] + hidden, sums[1] + forget * cell

    zeros = ny.zeros(size, f32)
    hidden, kept = List.foldl(add_child, (zeros, zeros), tree.children)
    own = gates[: 3 * size]
    if isinstance(tree.children, List.Cons):
        own = own + ny.linear(hidden, weights.from_children)
    into, out, update = own.reshape(3, size)
    cell = ny.sigmoid(into) * ny.tanh(update) + kept
    return ny.sigmoid(out) * ny.tanh(cell), cell


def in_torch(node: Any, weights: Any) -> Any:
    """The same in PyTorch, on a pair of a vector and a list of such pairs."""
    import torch

    value, children = node
    size = len(weights.from_child)
    gates = torch.addmv(weights.bias, weights.from_input, value)
    own, kept = gates[: 3 * size], 0
    if children:
        states = [in_torch(child, weights) for child in children]
        hidden, cells = (torch.stack(each) for each in zip(*states, strict=True))
        kept = (torch.sigmoid(torch.addmm(gates[3 * size :], hidden, weights.from_child.T)) * cells).sum(0)
        own = torch.addmv(own, weights.from_children, hidden.sum(0))
    into, out, update = own.chunk(3)
    cell = torch.sigmoid(into) * torch.tanh(update) + kept
    return torch.sigmoid(out) * torch.tanh(cell), cell


def random_weights(generator: np.random.Generator, inputs: int = 300, size: int = 150) -> Weights:
    shapes = [(4 * size, inputs), (3 * size, size), (size, size), (4 * size,)]
    return Weights(*[generator.standard_normal(shape, np.float32) / 16 for shape in shapes])


def random_node(generator: np.random.Generator, count: int, inputs: int = 300) -> Any:
    """A tree of `count` nodes, each with up to two children."""
    left = int(generator.integers(count))
    children = [random_node(generator, size, inputs) for size in (left, count - 1 - left) if size > 0]
    return generator.standard_normal(inputs, np.float32), children


def as_tree(node: Any) -> Any:
    children = List.Nil()
    for child in reversed(node[1]):
        children = List.Cons(as_tree(child), children)
    return Tree.Node(node[0], children)


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    tree = as_tree(random_node(generator, 63))
    print(tree_lstm.type)
    print(f"{Tree.size(tree)} nodes give the state", tree_lstm(tree, random_weights(generator))[0][:4], "...")
