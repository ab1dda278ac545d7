"""Print a table of the systems and Python versions on which phrasebox installs from wheels alone.

It needs `uv` on PATH and the package index. It only resolves, so it can run on any one system.
"""

import os
import subprocess
import tomllib
from pathlib import Path

PROJECT = Path(__file__).parents[1] / "pyproject.toml"
PYTHONS = ("3.11", "3.12", "3.13", "3.14", "3.15")
# Each with uv's name for it and, for macOS, its version.
SYSTEMS = {
    "Linux x86-64, glibc 2.28": ("x86_64-manylinux_2_28", ""),
    "Linux arm64, glibc 2.28": ("aarch64-manylinux_2_28", ""),
    "Linux x86-64, glibc 2.17": ("x86_64-manylinux_2_17", ""),
    "Linux arm64, glibc 2.17": ("aarch64-manylinux_2_17", ""),
    "Linux x86-64, musl": ("x86_64-unknown-linux-musl", ""),
    "Linux arm64, musl": ("aarch64-unknown-linux-musl", ""),
    "macOS 14, Apple silicon": ("aarch64-apple-darwin", "14.0"),
    "macOS 13, Apple silicon": ("aarch64-apple-darwin", "13.0"),
    "macOS 13, Intel": ("x86_64-apple-darwin", "13.0"),
    "Windows x86-64": ("x86_64-pc-windows-msvc", ""),
    "Windows arm64": ("aarch64-pc-windows-msvc", ""),
}


def resolves(system: str, python: str, *extras: str) -> bool:
    platform, macos = SYSTEMS[system]
    command = ["uv", "pip", "compile", str(PROJECT), "--only-binary", ":all:", *(f"--extra={one}" for one in extras)]
    command += ["--python-platform", platform, "--python-version", python]
    environment = os.environ | ({"MACOSX_DEPLOYMENT_TARGET": macos} if macos else {})
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode and "No solution found" not in done.stderr:
        raise SystemExit(done.stderr)  # A network's fault is no missing wheel.
    return not done.returncode


def main() -> None:
    declared = tomllib.loads(PROJECT.read_text(encoding="utf-8"))["project"]["optional-dependencies"]
    extras = sorted(declared.keys() - {"test", "dev"})
    print("| System | Python | Extras without wheels |\n|---|---|---|")
    for system in SYSTEMS:
        pythons = [python for python in PYTHONS if resolves(system, python)]
        doubtful, gaps = [python for python in pythons if not resolves(system, python, *extras)], []
        for extra in extras:
            if lacking := [python for python in doubtful if not resolves(system, python, extra)]:
                gaps.append(f"`{extra}`" + ("" if lacking == pythons else f" on {', '.join(lacking)}"))
        print(f"| {system} | {', '.join(pythons) or 'none'} | {'; '.join(gaps)} |", flush=True)


if __name__ == "__main__":
    main()
