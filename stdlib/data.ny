# Data types. `_List_map` is `ny.List.map`. The functions on lists are loops, so any length takes no stack.
import nybble as ny

_T = ny.TypeVar("T")


class Option(ny.Data[_T]):
    """A value, or none."""

    class Nothing:
        pass

    class Some:
        value: _T


class List(ny.Data[_T]):
    """A linked list."""

    class Nil:
        pass

    class Cons:
        head: _T
        tail: "List[_T]"


class Tree(ny.Data[_T]):
    """A value with any number of subtrees."""

    class Node:
        value: _T
        children: "List[Tree[_T]]"


def _Option_map(f, option):
    """The option with f of its value."""
    match option:
        case Option.Some(value):
            return Option.Some(f(value))
        case Option.Nothing():
            return Option.Nothing()


def _Option_value_or(option, default):
    """Its value, or else the default."""
    match option:
        case Option.Some(value):
            return value
        case Option.Nothing():
            return default


def _List_of(*items):
    """The list of the arguments."""
    result = List.Nil()
    for item in items[::-1]:
        result = List.Cons(item, result)
    return result


def _List_foldl(f, init, items):
    """f(f(init, first), second), and so on."""
    while True:
        match items:
            case List.Cons(head, items):
                init = f(init, head)
            case List.Nil():
                break
    return init


def _List_reverse(items):
    """The items from the last to the first."""
    return _List_foldl(lambda earlier, item: List.Cons(item, earlier), List.Nil(), items)


def _List_foldr(f, init, items):
    """f(first, f(second, init)), for any length."""
    return _List_foldl(lambda later, item: f(item, later), init, _List_reverse(items))


def _List_length(items):
    """How many items it has."""
    return _List_foldl(lambda count, item: count + 1, 0, items)


def _List_map(f, items):
    """f of each item, which it meets in order."""
    return _List_reverse(_List_foldl(lambda done, item: List.Cons(f(item), done), List.Nil(), items))


def _List_filter(keep, items):
    """The items for which `keep` is true."""
    kept = _List_foldl(lambda done, item: List.Cons(item, done) if keep(item) else done, List.Nil(), items)
    return _List_reverse(kept)


def _List_append(first, second):
    """The items of the first list, and then those of the second."""
    return _List_foldr(List.Cons, second, first)


def _List_zip(first, second):
    """Pairs of items, up to the end of the shorter list."""
    pairs = List.Nil()
    while True:
        match first, second:
            case List.Cons(a, first), List.Cons(b, second):
                pairs = List.Cons((a, b), pairs)
            case _:
                break
    return _List_reverse(pairs)


def _Tree_map(f, tree):
    """The tree with f of each value, which it meets parents first."""
    match tree:
        case Tree.Node(value, children):
            return Tree.Node(f(value), _List_map(lambda child: _Tree_map(f, child), children))


def _Tree_size(tree):
    """How many nodes it has."""
    match tree:
        case Tree.Node(_, children):
            return _List_foldl(lambda count, child: count + _Tree_size(child), 1, children)
