"""Runs random kernels against the interpreter: `python sweep_kernels.py FIRST COUNT`.

A seed decides the kernel, its arguments, the target and the thread count. Each fault is printed as a program.
"""

import argparse
import contextlib
import multiprocessing
import signal
import sys
import traceback

import numpy as np

import nybble as ny
from random_cases import UNTOUCHED, lay_out
from random_kernels import generate
from targets import X86_LEVELS, compiling_for, runs_here

# Seeds take these in turn: a processor, and the one whose loops it runs.
TARGETS = [(cpu, cpu) for cpu in ["native"] * 23 + ["x86-64-v3"] * 9 + list(X86_LEVELS)]
TARGETS += [("native", "icelake-server"), ("native", "aarch64")] * 2
THREADS = [1, 2, 5]
SEEDS_IN_A_PROCESS = 1000
SECONDS_FOR_A_SEED = 600


def settings(seed):
    """This machine's own code stands in for a level that it cannot run."""
    cpu, schedule = TARGETS[seed % len(TARGETS)]
    return cpu if runs_here(cpu) else "native", schedule, THREADS[seed % len(THREADS)]


def difference(expected, actual):
    expected, actual = np.asarray(expected), np.asarray(actual)
    if (expected.dtype, expected.shape) != (actual.dtype, actual.shape):
        return f"{actual.dtype}{actual.shape} in place of {expected.dtype}{expected.shape}"
    codes = f"u{expected.itemsize}"
    wrong = np.asarray(expected.view(codes) != actual.view(codes))
    with np.errstate(invalid="ignore"):
        wrong[wrong] = ~(np.isnan(expected[wrong].astype(float)) & np.isnan(actual[wrong].astype(float)))
    if not wrong.any():
        return None
    first = np.argwhere(wrong)[0]
    return f"{wrong.sum()} differ from {first} on: {actual[wrong][:4]}, not {expected[wrong][:4]}"


def run_on_cpu(kernel, arguments, out):
    return kernel(*arguments, out=out)


def faults_in_call(kernel, case, number, run):
    arguments = [argument.make() for argument in case.calls[number]]
    try:
        expected = [np.asarray(each) for each in kernel.interpret(*arguments)]
    except (ny.CallError, ny.CompileError):
        if number == 0:
            raise
        # Compiled code need not look for a fault in elements that no result needs, but it must not crash.
        with contextlib.suppress(ny.CallError, ny.CompileError):
            run(kernel, arguments, None)
        return
    rng = np.random.default_rng(number)
    outs = [lay_out(x.dtype, x.shape, case.out, rng) for x in expected] if case.out else []
    results = run(kernel, arguments, tuple(out for out, _ in outs) or None)
    yield from filter(None, map(difference, expected, results))
    for out, memory in outs:
        out.view(f"u{out.itemsize}")[...] = int.from_bytes([UNTOUCHED] * out.itemsize, "little")
        if (memory != UNTOUCHED).any():
            yield "it wrote between the elements of `out`"


def fault_in(case, run=run_on_cpu):
    """The first, or None."""
    try:
        kernel = ny.compile(case.source()).f
        for number in range(len(case.calls)):
            for fault in faults_in_call(kernel, case, number, run):
                return f"call {number}{f' with a {case.out} out' if case.out else ''}: {fault}"
    except (ny.Error, ny.InternalError) as error:
        return f"{type(error).__name__}: {error}"
    return None


def report(seed, fault):
    variables = "NYBBLE_CPU={} NYBBLE_SCHEDULE={} NYBBLE_THREADS={}".format(*settings(seed))
    print(f"# Seed {seed}, {variables}: {fault}", flush=True)


def fault_of_seed(seed):
    """With the shortest start of the kernel that shows one."""
    try:
        case = generate(seed)
    except (AssertionError, ny.Error, ny.InternalError):
        return traceback.format_exc()
    if not (fault := fault_in(case)):
        return None
    case = next(filter(fault_in, map(case.returning, case.statements)), case)
    return f"{fault_in(case) or f'only sometimes, {fault}'}\n{case}"


def check_seeds(seeds, current, faults):
    for seed in seeds:
        current.value = seed
        signal.alarm(SECONDS_FOR_A_SEED)
        cpu, schedule, threads = settings(seed)
        ny.set_thread_count(threads)
        with compiling_for(cpu, schedule):
            if fault := fault_of_seed(seed):
                report(seed, fault)
                faults.value += 1


def sweep(seeds):
    """Gives the number of faults. The kernels run in child processes, so that a crash costs one seed."""
    context = multiprocessing.get_context("fork")
    current, faults = context.RawValue("q"), context.RawValue("q")
    first = seeds.start
    while first < seeds.stop:
        batch = range(first, min(first + SEEDS_IN_A_PROCESS, seeds.stop))
        current.value = first
        child = context.Process(target=check_seeds, args=(batch, current, faults))
        child.start()
        child.join()
        if child.exitcode != 0:
            report(current.value, f"the process ended with {child.exitcode}; see random_kernels.generate")
            faults.value += 1
        first = current.value + 1
        print(f"{first - seeds.start} kernels, {faults.value} faults", flush=True)
    return faults.value


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    options = parser.parse_args()
    sys.exit(1 if sweep(range(options.first, options.first + options.count)) else 0)
