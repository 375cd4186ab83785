"""The parts of the benchmark, in the order that they run. Each is a function of a `Report`."""

SECTIONS = {
    "large": "bench.sections.throughput:large",
    "small": "bench.sections.throughput:small",
    "transposed": "bench.sections.throughput:transposed",
    "wide": "bench.sections.throughput:wide",
    "tiny": "bench.sections.throughput:tiny",
    "odd": "bench.sections.ratios:odd_sizes",
    "own": "bench.sections.ratios:own_recipe",
    "overheads": "bench.sections.overheads:run",
    "gpu": "bench.sections.gpu:run",
    "libraries": "bench.sections.libraries:run",
    "rocroller": "bench.sections.rocroller:run",
    "loading": "bench.sections.loading:run",
    "converting": "bench.sections.converting:run",
    "generating": "bench.sections.generating:run",
    "checker": "bench.sections.types:checker",
    "treelstm": "bench.sections.types:recursion",
    "lambdas": "bench.sections.types:lambdas",
}
