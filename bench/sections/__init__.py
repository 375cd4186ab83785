"""The parts of the benchmark, in the order that they run. Each is a function of a `Report`."""

from pathlib import Path

PROGRAM = Path(__file__).parents[2] / "build" / "nybble"

SECTIONS = {
    "large": "bench.sections.throughput:large",
    "small": "bench.sections.throughput:small",
    "transposed": "bench.sections.throughput:transposed",
    "wide": "bench.sections.throughput:wide",
    "tiny": "bench.sections.throughput:tiny",
    "avx2": "bench.sections.throughput:avx2",
    "interfaces": "bench.sections.interfaces:run",
    "odd": "bench.sections.ratios:odd_sizes",
    "own": "bench.sections.ratios:own_recipe",
    "overheads": "bench.sections.overheads:run",
    "gpu": "bench.sections.gpu:run",
    "libraries": "bench.sections.libraries:run",
    "rocroller": "bench.sections.rocroller:run",
    "loading": "bench.sections.loading:run",
    "scaling": "bench.sections.scaling:run",
    "converting": "bench.sections.converting:run",
    "generating": "bench.sections.generating:run",
    "checker": "bench.sections.types:checker",
    "treelstm": "bench.sections.types:recursion",
    "lambdas": "bench.sections.types:lambdas",
}
