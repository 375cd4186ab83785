nybble: 1
object: {module: text}
modules:
  text:
    signatures:
      thrice: (x)
    file: text.py
    source: |
      import nybble as ny
      K = 3

      def thrice(x):
          return x * K
end: true
