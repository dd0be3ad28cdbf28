"""Times seeded random cases beside their peers, and lists the worst first."""

import argparse
import re
import statistics
import timeit
import warnings
from collections import defaultdict

from .compare import duration, measure
from .random_cases import DRAWS, draw_case

# A case that seems slower than this is measured again, carefully.
SUSPICIOUS = 0.9


def quick_time(run):
    timer = timeit.Timer(run)
    timer.timeit(1)
    calls = max(1, int(0.001 / timer.timeit(1)))
    return min(timer.repeat(3, calls)) / calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="?", default="", help="a regex for operator names")
    parser.add_argument("--seed", type=int, default=0, help="the first case's seed")
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--largest", type=float, default=5e8, help="bytes")
    parser.add_argument("--show", type=int, default=30)
    arguments = parser.parse_args()
    operators = [name for name in DRAWS if re.search(arguments.operators, name)]
    warnings.simplefilter("ignore")

    results, ratios = [], defaultdict(list)
    for seed in range(arguments.seed, arguments.seed + arguments.count):
        description, contest = draw_case(seed, operators, arguments.largest)
        ours, peer = quick_time(contest.ours), min(map(quick_time, contest.peers.values()))
        if peer < SUSPICIOUS * ours:
            times = measure(contest, rounds=2)
            ours, peer = times.pop("ours"), min(times.values())
        results.append((peer / ours, duration(ours), seed, description))
        ratios[description.split()[0]].append(peer / ours)

    for ratio, ours, seed, description in sorted(results)[: arguments.show]:
        print(f"{ratio:5.2f} {ours:>11}  seed {seed}: {description}")
    print()
    for operator, found in {**ratios, "all": [result[0] for result in results]}.items():
        under = sum(ratio < SUSPICIOUS for ratio in found)
        mean = statistics.geometric_mean(found)
        print(
            f"{operator:12} geometric mean {mean:5.2f}, {under} of {len(found)} under {SUSPICIOUS}"
        )


if __name__ == "__main__":
    main()
