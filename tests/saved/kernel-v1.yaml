nybble: 1
object: {function: recipe}
functions:
  peak:
    signature: '(x: T[..., n]) -> T[...] where n >= 1'
    file: saved_examples.py
    line: 33
    source: |
      @ny.kernel
      def peak(x: T[..., "n"]):
          return ny.maximum(ny.abs(x).max(axis=-1), FLOOR) * TABLE[0, 0]
    annotations:
      x: {tensor: {type_var: T}, axes: ['...', n]}
    captures:
      FLOOR: {float: -.inf}
      TABLE: {array: TABLE}
      ny: {import: nybble}
  product:
    signature: '(x, w: Quantized["nvfp4", n, k])'
    file: saved_examples.py
    line: 38
    source: |
      @ny.kernel
      def product(x, w: ny.Quantized["nvfp4", "n", "k"] = WEIGHTS):
          return ny.linear(x, w, dtype=ny.f32)
    annotations:
      w: {quantized_type: nvfp4, axes: [n, k]}
    defaults:
      w: {quantized: nvfp4, shape: [2, 32], qdata: {array: w.qdata}, scale: {array: w.scale}, per_tensor_scale: {scalar: f32, value: 0.0011160715}}
    captures:
      ny: {import: nybble}
  recipe:
    signature: '(x: f32[m, 32], steps: int, pair: (f32, bool)) -> (Stats(peak: f32[m], gain: -1.5), f32[m, 32], f32[1, 2], f32, f32[2, 3], u64)'
    file: saved_examples.py
    line: 43
    source: |
      @ny.kernel
      def recipe(x: f32["m", 32], steps: int = 2, pair: tuple[f32, bool] = (1.5, True)):
          """Does a little of everything."""
          y = x * rsqrt((x * x).mean(axis=-1, keepdims=True) + CONFIG.eps) * math.pi
          for _ in range(steps):
              y = f32(ny.cast(y * HALF, E3M3, rounding=CONFIG.mode)) + pair[0]
          stats = Stats(peak(y) + peak(x), DEFAULT.gain + CONFIG.shifts[1])
          spun = (TEXT.thrice(y).sum(CONFIG.axis) * TURN).imag
          return stats, ny.fake_quantize(y, MINE), product(ny.ones((1, 32), f32)), spun, TABLE, BIG.sum()
    annotations:
      pair: [{dtype: f32}, bool]
      steps: int
      x: {tensor: f32, axes: [m, 32]}
    defaults:
      pair: [1.5, true]
      steps: 2
    captures:
      BIG: {array: BIG}
      CONFIG: {opaque: a Python SimpleNamespace}
      CONFIG.axis: null
      CONFIG.eps: 1.0e-06
      CONFIG.mode: nearest_away
      CONFIG.shifts: [1, -2, 18446744073709551615]
      DEFAULT: {record: Stats, fields: [{array: DEFAULT}, 0.5]}
      E3M3: {dtype: {exponent_bits: 3, mantissa_bits: 3, bias: 3, specials: fn}}
      HALF: {scalar: bf16, value: 0.30078125}
      MINE: {block_format: {element: {exponent_bits: 3, mantissa_bits: 3, bias: 3, specials: fn}, scale: float8_e8m0fnu, block: 16}}
      Stats: {class: Stats}
      TABLE: {array: TABLE}
      TEXT: {opaque: a Python Module}
      TEXT.thrice: {module: text, member: thrice}
      TURN: {complex: [0.0, 1.0]}
      f32: {dtype: f32}
      math: {import: math}
      ny: {import: nybble}
      peak: {function: peak}
      product: {function: product}
      rsqrt: {library: rsqrt}
modules:
  text:
    file: text.py
    source: |
      import nybble as ny
      K = 3

      def thrice(x):
          return x * K
classes:
  Stats:
    name: Stats
    fields:
    - {name: peak, type: {tensor: f32, axes: [m]}}
    - {name: gain, type: float, default: 2.0}
arrays:
  BIG:
    dtype: u8
    shape: [1030]
    bytes:
    - "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f"
    - "303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f"
    - "606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f"
    - "909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebf"
    - c0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeef
    - f0f1f2f3f4f5f6f7f8f9fa000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f2021222324
    - "25262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f5051525354"
    - "55565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f8081828384"
    - "85868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4"
    - b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4
    - e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fa000102030405060708090a0b0c0d0e0f10111213141516171819
    - "1a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f40414243444546474849"
    - "4a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f70717273747576777879"
    - "7a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9"
    - aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9
    - dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fa000102030405060708090a0b0c0d0e
    - "0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e"
    - "3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e"
    - "6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e"
    - "9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdce"
    - cfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fa00010203
    - "0405060708090a0b0c0d0e0f10111213141516171819"
  DEFAULT:
    dtype: f32
    shape: [2]
    values: [0.0, 0.0]
  TABLE:
    dtype: f32
    shape: [2, 3]
    values: [0.1, -0.0, 3.0, .inf, 1.0e-40, 7.0]
  w.qdata:
    dtype: u8
    shape: [2, 16]
    values: [255, 255, 255, 238, 238, 238, 238, 221, 255, 239, 238, 222, 205, 188, 171, 137, 16, 50, 67, 84, 101, 102, 118, 119, 85, 102, 102, 102, 102, 119, 119, 119]
  w.scale:
    dtype: float8_e4m3fn
    shape: [2, 2]
    values: [448.0, 224.0, 224.0, 448.0]
end: true
