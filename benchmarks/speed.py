"""The speed table: `python -m benchmarks.speed [WORD ...]` runs the jobs whose names hold any of the words."""

import argparse
import importlib
import pkgutil

from benchmarks import jobs
from benchmarks.timing import least_squares, seconds


def all_jobs():
    modules = [
        importlib.import_module(f"{jobs.__name__}.{found.name}") for found in pkgutil.iter_modules(jobs.__path__)
    ]
    return [job for module in sorted(modules, key=lambda module: module.ORDER) for job in module.JOBS]


def row(job, with_peers):
    table = job.table()
    ours = seconds(lambda: job.call(table))
    peers = {name: taken for name, peer in job.peers.items() if with_peers and (taken := peer(table))}
    beside = ", ".join(f"{name} {taken:.3g} s" for name, taken in peers.items())
    if job.ols is not None:
        ols = least_squares(table)
        beside, met = ", ".join(filter(None, [f"OLS {ols:.3g} s", beside])), ours / ols <= job.ols
        ratio, target = f"{ours / ols:.2f} OLS", f"{job.ols:g} OLS"
    elif peers:
        ratio, target = f"{min(peers.values()) / ours:.1f}×", f"{job.faster:g}×"
        met = min(peers.values()) / ours >= job.faster
    else:
        beside, ratio, target, met = "no peer ran", "", f"{job.faster:g}×", True
    return f"| {job.name} | {ours:.3g} s | {beside} | {ratio} | {target}{'' if met else ' (missed)'} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    print("| Job | cornerfit | Beside it | Ratio | Target |\n| --- | --- | --- | --- | --- |")
    for job in all_jobs():
        if any(word.lower() in job.name.lower() for word in arguments.words or [""]):
            print(row(job, not arguments.no_peers), flush=True)


if __name__ == "__main__":
    main()
