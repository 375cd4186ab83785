nybble: 1
object: {function: everything}
functions:
  apply:
    signature: '(f: (f32) -> f32, x: f32) -> f32'
    file: test_saving_types.py
    line: 44
    source: |
      @ny.kernel
      def apply(f: Callable[[f32], f32], x: f32):
          return f(x)
    annotations:
      f: {generic: Callable, arguments: [[{dtype: f32}], {dtype: f32}]}
      x: {dtype: f32}
  is_odd:
    signature: '(n: i64) -> bool'
    file: test_saving_types.py
    line: 54
    source: |
      @ny.kernel
      def is_odd(n: i64) -> ny.bool:
          return False if n == 0 else is_even(n - 1)
    annotations:
      n: {dtype: i64}
      return: {dtype: bool}
    captures:
      is_even: {caller: is_even}
  is_even:
    signature: '(n: i64) -> bool'
    file: test_saving_types.py
    line: 49
    source: |
      @ny.kernel
      def is_even(n: i64) -> ny.bool:
          return True if n == 0 else is_odd(n - 1)
    annotations:
      n: {dtype: i64}
      return: {dtype: bool}
    captures:
      is_odd: {function: is_odd}
  total:
    signature: '(rope: Rope[f32]) -> f32'
    file: test_saving_types.py
    line: 35
    source: |
      @ny.kernel
      def total(rope: Rope[f32]) -> f32:
          match rope:
              case Rope.End(leaf):
                  return leaf.weight
              case Rope.Knot(item, row, rest):
                  return item + row.sum() + total(rest)
    annotations:
      return: {dtype: f32}
      rope: {data: Rope, arguments: [{dtype: f32}]}
    captures:
      Rope: {data: Rope}
  everything:
    signature: '(x: f32[N], n: i64) -> (f32, bool, Option[i64]) where N >= 1, N >= 2'
    file: test_saving_types.py
    line: 59
    source: |
      @ny.kernel
      def everything(x: f32[N], n: i64):
          """tests/saved/data-v1.yaml holds this as it was first saved."""
          cell = ny.Ref(x[0])
          cell.value = apply(lambda v: v * 2, cell.value)
          rope = Rope.Knot(cell.value, x, Rope.End(Leaf(x[1], 3)))
          return total(rope), is_even(n), ny.Option.Some(n)
    annotations:
      n: {dtype: i64}
      x: {tensor: f32, axes: [{type_var: N, kind: size}]}
    captures:
      Leaf: {class: Leaf}
      Rope: {data: Rope}
      apply: {function: apply}
      is_even: {function: is_even}
      ny: {import: nybble}
      total: {function: total}
classes:
  Leaf:
    name: Leaf
    fields:
    - {name: weight, type: {dtype: f32}}
    - {name: count, type: int}
variables:
  T: {kind: type}
data_types:
  Rope:
    parameters:
    - {variable: T}
    constructors:
    - name: End
      fields:
      - {name: leaf, type: {record: Leaf, fields: [{name: weight, type: {tensor: f32, axes: []}}, {name: count, type: i64}]}}
    - name: Knot
      fields:
      - {name: item, type: {variable: T}}
      - {name: row, type: {tensor: f32, axes: [null]}}
      - {name: rest, type: {call: {data: Rope}, arguments: [{variable: T}]}}
end: true
