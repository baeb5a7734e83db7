#!/usr/bin/env python3
"""Estimates the NEON kernels' inner loops on Neoverse cores with llvm-mca, and prints a Markdown table.

A figure is the share of the core's vector pipes that the loop keeps busy with arithmetic, if every load hits
the first cache. It comes from LLVM's model of the core, not from hardware. LLVM 19 is the oldest that will do:
earlier versions model some of these cores as a Cortex-A57.
"""

import argparse
import os
import pathlib
import re
import subprocess
import tempfile

PIPES = {"neoverse-n1": 2, "neoverse-n2": 2, "neoverse-v1": 4, "neoverse-v2": 4}
ITERATIONS = 100
TARGET = r"0x([0-9a-f]+) <.*"
BRANCH = rf"(?:b|b\.\w+|[ct]bn?z)\s.*{TARGET}"


def output(*command: str, feed: str = "") -> str:
    return subprocess.run(command, input=feed, stdout=subprocess.PIPE, text=True, check=True).stdout


def arithmetic(loop: list[str]) -> int:
    return sum(bool(re.match(r"f(?!mov)\w+\s+v", instruction)) for instruction in loop)


def inner_loop(listing: str) -> list[str]:
    """Returns the loop with the most arithmetic among those that do not branch inside."""
    code = [(int(at, 16), text) for at, text in re.findall(r"^\s*([0-9a-f]+):\s+(.+)", listing, re.MULTILINE)]
    loops = []
    for end, text in code:
        if branch := re.match(BRANCH, text):
            body = [line for at, line in code if int(branch[1], 16) <= at < end]
            if body and not any(re.match(BRANCH, line) for line in body):
                loops.append([re.sub(TARGET, ".", line) for line in [*body, text]])
    return max(loops, key=arithmetic, default=[])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    default = r"product(6x4|8x.)v|weigh8|dots|normalize$|adam|exp"
    parser.add_argument("only", nargs="?", default=default, help="a regular expression that selects kernels")
    parser.add_argument("--llvm", default="/usr/lib/llvm-19/bin", help="LLVM's programs (default: %(default)s)")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        binary, package = f"{scratch}/simd.test", pathlib.Path(__file__).resolve().parents[1] / "internal/simd"
        target = {"GOOS": "linux", "GOARCH": "arm64"}
        subprocess.run(["go", "test", "-c", "-o", binary], cwd=package, env=os.environ | target, check=True)
        symbols = re.findall(r" (\w+)_neon$", output("go", "tool", "nm", "-n", binary), re.MULTILINE)
        print(f"| Kernel | Instructions | Arithmetic | {' | '.join(PIPES)} |\n|---|{'--:|' * (2 + len(PIPES))}")
        for name in filter(re.compile(args.only).match, symbols):
            flags = ["--no-show-raw-insn", f"--disassemble-symbols={name}_neon"]
            loop = inner_loop(output(f"{args.llvm}/llvm-objdump", *flags, binary))
            if not arithmetic(loop):
                continue
            cells = [f"`{name}`", str(len(loop)), str(arithmetic(loop))]
            for core, pipes in PIPES.items():
                flags = ["-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
                report = output(f"{args.llvm}/llvm-mca", *flags, feed="\n".join(loop))
                cycles = int(re.findall(r"Total Cycles:\s+(\d+)", report)[0]) / ITERATIONS
                cells.append(f"{arithmetic(loop) / pipes / cycles:.0%}")
            print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
