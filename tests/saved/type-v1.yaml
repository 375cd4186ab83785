nybble: 1
variables:
  A: {kind: type}
  T: {kind: dtype}
  T_2: {kind: type, name: T}
  _: {kind: type, hole: true}
  batch: {kind: axes}
  k: {kind: size}
  k_2: {kind: size, name: k}
  x_shape_0_: {kind: size, name: 'x.shape[0]'}
data_types:
  List:
    parameters:
    - {variable: T_2}
    constructors:
    - name: Nil
    - name: Cons
      fields:
      - {name: head, type: {variable: T_2}}
      - {name: tail, type: {call: {data: List}, arguments: [{variable: T_2}]}}
type:
  function:
  - &s1 {tensor: {variable: T}, axes: [{variable: batch}, 3, k_2 * (k // 2), null, 'max(0, x_shape_0_ - 1)']}
  - pointer: {exponent_bits: 3, mantissa_bits: 3, bias: 2, specials: fn}
    scope: shared
  - ref: {call: {data: List}, arguments: [{variable: _}]}
  - {call: {alias: Pair, parameters: [{variable: A}], body: {tuple: [{variable: A}, {variable: A}]}}, arguments: [{record: None}]}
  result:
    record: Stats
    fields:
    - {name: mean, type: {tensor: f32, axes: []}}
    - {name: rest, type: *s1}
  type_parameters:
  - {variable: T}
  - {variable: batch}
  - {variable: k}
  - {variable: k_2}
  constraints:
  - relation: broadcast
    arguments:
    - *s1
    - *s1
    - *s1
    inputs: 2
    attributes:
      axis: {integer: -1}
      eps: {float: -0.0}
      keep: {bool: true}
      mode: {string: "1"}
      order: {integers: [1, 0]}
      to: {dtype: bf16}
  - {fact: k % 32, is: zero}
end: true
