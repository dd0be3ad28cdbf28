"""Times each case beside its peers, and prints the fastest peer's time divided by ours."""

import argparse
import contextlib
import importlib
import re
import statistics
import subprocess
import sys
import time
import timeit
from collections import defaultdict

import numpy as np

import tensormove as tm

from .cases import CASES

ROUNDS = 7
SECONDS_A_ROUND = 0.03
# Long enough for the previous contender's threads to stop spinning.
PAUSE = 0.02
# A peer this many times slower than another is timed only once.
HOPELESS = 3
# The groups that the headline figure and the chart cover.
HEADLINE = ("dense", "batch", "sparse")


def leaves_of(result):
    """A result's arrays, copied, whatever its kind and framework."""
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, list | tuple):
        return [leaf for item in result for leaf in leaves_of(item)]
    if isinstance(result, tm.Padded | tm.LoDTensor):
        return leaves_of(result.data)
    if isinstance(result, tm.SelectedRows):
        return leaves_of([result.rows, result.value])
    if isinstance(result, tm.SparseMatrix) or hasattr(result, "indptr"):
        matrix = tm.wrap(result)
        return leaves_of([matrix.indptr, matrix.indices, matrix.values])
    return [tm.tensor_move(result, framework="numpy")]


def check_agreement(name, contest):
    contest.reset()
    ours = leaves_of(contest.ours())
    for peer, run in contest.peers.items():
        contest.reset()
        for mine, theirs in zip(ours, leaves_of(run()), strict=True):
            if mine.shape != theirs.shape or mine.tobytes() != theirs.tobytes():
                tolerance = contest.tolerance * max(np.abs(theirs).max(), 1)
                np.testing.assert_allclose(mine, theirs, 0, tolerance, err_msg=f"{name}: {peer}")


def one_round(run, finish):
    def seconds_for(calls):
        return timer.timeit(calls) + waiter.timeit(1)

    time.sleep(PAUSE)
    timer, waiter = timeit.Timer(run), timeit.Timer(finish)
    seconds_for(1)
    calls = max(1, int(SECONDS_A_ROUND / 5 / seconds_for(1)))
    return statistics.median(map(seconds_for, [calls] * (5 if calls > 1 else 3))) / calls


def plain_copy_of_traffic(contest):
    """Our own contiguous copy that reads and writes as many bytes as the case must."""
    traffic = contest.traffic or 2 * sum(leaf.nbytes for leaf in leaves_of(contest.ours()))
    dst, src = (np.ones(traffic // 2, np.uint8) for _ in "ab")
    return lambda: tm.copy_to(dst, src)


def measure(contest, rounds=ROUNDS, **yardsticks):
    """Median seconds for us and each peer, taking turns so that all meet the same noise."""
    contenders = {"ours": contest.ours, **contest.peers, **yardsticks}
    times = {name: [one_round(run, contest.finish)] for name, run in contenders.items()}
    best_peer = min(times[name][0] for name in contest.peers)
    for _ in range(rounds - 1):
        for name, run in contenders.items():
            if name not in contest.peers or times[name][0] < HOPELESS * best_peer:
                times[name].append(one_round(run, contest.finish))
    return {name: statistics.median(samples) for name, samples in times.items()}


def duration(seconds):
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.2f} µs"


@contextlib.contextmanager
def busy_process():
    process = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        yield
    finally:
        process.kill()
        process.wait()


def report(cases):
    """Prints a table, and returns each group's ratios by case."""
    ratios = defaultdict(dict)
    print(f"| {'case':44} | {'tensormove':>11} | fastest peer | {'':24} | ratio | of a copy |")
    print(f"|{'-' * 46}|{'-' * 12}:|{'-' * 13}:|{'-' * 26}|------:|----------:|")
    for name, case in sorted(cases.items(), key=lambda item: item[1].group):
        contest = case.build()
        if contest.peers_agree:
            check_agreement(name, contest)
        yardsticks = {"copy": plain_copy_of_traffic(contest)} if case.group in HEADLINE else {}
        times = measure(contest, **yardsticks)
        ours = times.pop("ours")
        of_a_copy = f"{times.pop('copy') / ours:.2f}" if yardsticks else ""
        peer = min(times, key=times.get)
        ratios[case.group][name] = times[peer] / ours
        print(
            f"| {name:44} | {duration(ours):>11} | {duration(times[peer]):>12} | {peer:24} "
            f"| {times[peer] / ours:5.2f} | {of_a_copy:>9} |",
            flush=True,
        )
    return ratios


def summarise(ratios):
    groups = {group: list(found.values()) for group, found in ratios.items()}
    if set(HEADLINE) <= set(groups):
        groups[", ".join(HEADLINE)] = [ratio for group in HEADLINE for ratio in groups[group]]
    print()
    for group, found in groups.items():
        mean = statistics.geometric_mean(found)
        print(f"{group}: geometric mean {mean:.2f}, worst {min(found):.2f}, {len(found)} cases")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regex for groups or case names")
    parser.add_argument("--busy", action="store_true", help="run beside a process that spins")
    parser.add_argument("--chart", help="an SVG file to draw the ratios in")
    arguments = parser.parse_args()
    if arguments.pattern.startswith("gpu"):
        importlib.import_module(".cases.gpu", __package__)
    cases = {
        name: case
        for name, case in CASES.items()
        if re.search(arguments.pattern, name) or re.fullmatch(arguments.pattern, case.group)
    }
    with busy_process() if arguments.busy else contextlib.nullcontext():
        ratios = report(cases)
    summarise(ratios)
    if arguments.chart:
        from .chart import draw

        draw({group: ratios[group] for group in HEADLINE if group in ratios}, arguments.chart)


if __name__ == "__main__":
    main()
