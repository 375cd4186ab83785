import nybble as ny
from nybble import List, Option, bf16, f32, i32


class Shape(ny.Data):
    class Point:
        pass

    class Box:
        sides: f32[2]
        tint: bf16

    class Cloud:
        parts: tuple[i32[None], Option[f32]]


def area(shape: Shape):
    match shape:
        case Shape.Box(sides, tint):
            return sides[0] * sides[1] + f32(tint)
        case Shape.Cloud((counts, Option.Some(scale))):
            return f32(counts.sum()) * scale
        case _:
            return f32(0)


def square(side: f32):
    return Shape.Box(ny.stack([side, side]), bf16(0.5)) if side > 0 else Shape.Point()


def ramps(count: i32) -> List[f32[None]]:
    items: List[f32[None]] = List.Nil()
    for i in range(count):
        items = List.Cons(f32(ny.arange(i % 4)), items)
    return items


def total(items: List[f32[None]]) -> f32:
    match items:
        case List.Cons(head, tail):
            return head.sum() + total(tail)
        case List.Nil():
            return f32(0)


def clear(x: ny.Unique[f32["n"]], y: f32["n"]):
    x[0] = 0
    return x, y[0]


def sized(items: List[f32["n"]]):
    return 0
