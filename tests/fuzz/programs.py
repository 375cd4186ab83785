"""Programs that parse, and put every kind of value in every kind of place. Few of them make sense."""

import random

import nybble as ny

words = str.split

PRELUDE = """import math
import nybble as ny
from nybble import List, Option, f32, i32, u4
from typing import Callable, NamedTuple
T = ny.TypeVar("T")
class R(NamedTuple):
    a: f32["n"]
    b: int = 2
class D(ny.Data[T]):
    class A: pass
    class B:
        a: T
        b: "D[T]"
def endless(x): return endless(x)
"""
TYPES = words("""
    f32 f32["n"] f32["m","n"] f32[2,64] i32["n"] i32 u4[4,"2*n"] ny.bool["n"] ny.bool ny.complex64["n"] int
    float bool T T["n"] T[...] f32[None,1] f32[0] ny.u8[...,"n//2"] ny.handle[2] R D[T] D[f32["n"]]
    List[int] List tuple[f32,int] Option[R] ny.Quantized["mxfp4",2,64] ny.Ref[f32] Callable[[T],T]
    ny.Unique[f32["n"]]
""")
CONSTANTS = words("""
    0 1 -1 2 3 32 64 2**31 2**63-1 -2**63 2**64 2**126 0.5 -0.0 1e308 ny.nan ny.inf 1j True False None ...
    () (0,) (1,-1) (2,32) (0,0) ((1,2),(3,4)) "" "n" "mxfp4" "nvfp4" "up" "stochastic" ny.float4_e2m1fn
    ny.f64 ny.i64 ny.u64 f g K D[T].B R D.A D.B D.A() List.Nil() List.Cons List.map ny math range(3)
    ny.zeros((0,2)) ny.arange(4)
""")
BUILT_INS = words("""
    abs all any bool complex divmod enumerate float int isinstance len list map max min pow range reversed
    round slice str sum tuple zip f g endless R D.B List.Cons List.foldl Option.Some ny.Ref f32 i32
    math.prod
""")
MEMBERS = words("""
    shape T mT size ndim dtype real imag a b value qdata scale format bits reshape view sum _replace
""")
KEYWORDS = words("axis keepdims dtype rounding seed saturate count a")
OPERATORS = words("+ - * / // % ** @ & | ^ << >> < <= == != is in and or")
PATTERNS = words("""
    _ 0 1|2 True None "n" x (x,y) (x,*y) [] R(x,y) R(b=1) D.A() D.B(x,y) D.B(_,D.A()) List.Nil() f32
    List.Cons(x,y) Option.Some(x)
""")
VARIABLES = "xyz"


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.functions = [f"ny.{name}" for name in dir(ny) if isinstance(getattr(ny, name), ny.Kernel)]

    def pick(self, *choices):
        return self.random.choice(choices)

    def fill(self, template, depth):
        """`E` stands for an expression, `V` for a variable and `Y` for a type."""
        parts = {
            "E": lambda: self.expression(depth),
            "V": lambda: self.pick(*VARIABLES),
            "Y": lambda: self.pick(*TYPES),
        }
        return "".join(parts[letter]() if letter in parts else letter for letter in template)

    def expression(self, depth):
        if depth <= 0 or self.random.random() < 0.3:
            return self.pick(
                *self.random.choices([VARIABLES, CONSTANTS, TYPES, ["len(x)"]], [10, 8, 1, 1])[0]
            )
        arguments = self.pick("E", "E", "V, E", "E, E", "V, E, E", "*E", f"V, {self.pick(*KEYWORDS)}=E")
        if self.random.random() < 0.5:
            callee = self.pick(*self.pick(self.functions, self.functions, BUILT_INS))
            return f"{callee}({self.fill(arguments, depth - 1)})"
        if self.random.random() < 0.15:
            call = self.pick("", f"({self.fill(arguments, depth - 1)})")
            return f"({self.expression(depth - 1)}).{self.pick(*MEMBERS)}{call}"
        binary = f"(E {self.pick(*OPERATORS)} E)"
        forms = [
            binary,
            binary,
            binary,
            "(-E)",
            "(~E)",
            "(not E)",
            "(E, E)",
            "(E if E else E)",
            "(E)[E]",
            "V(E)",
        ]
        forms += ["V[E:E]", "V[E, ::E]", "V[..., E]", "(lambda V: E)", "(lambda: E)", "[E for V in E]"]
        return self.fill(self.pick(*forms), depth - 1)

    def block(self, depth, in_loop=False):
        lines = []
        for _ in range(self.pick(1, 1, 2)):
            if depth == 0 or self.random.random() < 0.6:
                forms = ["V = E"] * 6 + [
                    "V += E",
                    "V[E] = E",
                    "V, V = E",
                    "V, *V = E",
                    "V: Y = E",
                    "assert E",
                ]
                forms += ["V.append(E)", "V.value = E", "return E", *["break", "continue"] * in_loop]
                lines.append(self.fill(self.pick(*forms), self.pick(0, 1, 1, 2)))
                continue
            head = self.pick(
                "if V:", "if E:", "for V in E:", "for V in range(E):", "while E:", "def V(V):", "match V:"
            )
            lines.append(self.fill(head, 1))
            loops = head.startswith(("for", "while")) or (in_loop and not head.startswith("def"))
            if head.startswith("match"):
                for pattern in (self.pick(*PATTERNS), self.pick("_", "_", *PATTERNS[:2], *PATTERNS[12:15])):
                    lines += [f" case {pattern}:", *(f"  {line}" for line in self.block(depth - 1, loops))]
            else:
                lines += [f" {line}" for line in self.block(depth - 1, loops)]
        return lines

    def program(self):
        parameters = ", ".join(name + self.fill(self.pick("", *[": Y"] * 6), 0) for name in VARIABLES)
        body = [*self.block(2), self.fill("return E", self.pick(0, 1, 2))]
        helper = f"def g(x, y=1, z=None): return {self.pick('x', 'x', self.expression(1))}\n"
        helper += self.fill(self.pick(*["K = E\n"] * 6, "K = (E, E)[0]\n", "def K(a: E = E) -> E: pass\n"), 1)
        return f"{PRELUDE}{helper}def f({parameters}):\n" + "".join(f" {line}\n" for line in body)


def programs(count, seed=0):
    writer = Writer(seed)
    return [writer.program().encode() for _ in range(count)]
