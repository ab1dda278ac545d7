"""Fail if a package of this environment is under the GPL or the AGPL, or bundles a library that is.

scripts/check_install runs it in a base install. The LGPL passes, as do a choice of licences, and GCC's runtime, which
NumPy bundles and whose licence has an exception for any program.
"""

import re
from collections.abc import Iterator
from importlib.metadata import Distribution, distributions

LICENCE_FILE = re.compile("METADATA|LICEN[CS]E|COPYING|NOTICE", re.IGNORECASE)
# A field of the metadata, or of a list of bundled libraries. Other licences' own texts mention the GPL in passing.
DECLARES_GPL = re.compile(r"^\s*(?:Classifier: )?Licen[cs]e\b.*:.*\bA?GPL.*", re.MULTILINE)
# For a wheel that does not list what it bundles. Wheels for images and video are known to hold these.
GPL_LIBRARY = re.compile(r"(lib)?(x264|x265|xvidcore|imagequant|jbig|postproc|readline)\b.*\.(so|dylib|dll)\b")


def signs_of_gpl(package: Distribution) -> Iterator[str]:
    for file in package.files or ():
        if GPL_LIBRARY.match(file.name):
            yield str(file)
        elif LICENCE_FILE.match(file.name) and file.suffix not in (".py", ".pyc"):
            lines = DECLARES_GPL.findall(file.locate().read_text(encoding="utf-8", errors="replace"))
            yield from (f"{file}: {line.strip()}" for line in lines if not re.search("exception| OR ", line))


if __name__ == "__main__":
    if signs := [sign for package in distributions() for sign in signs_of_gpl(package)]:
        raise SystemExit("\n".join(["This install holds GPL code:", *signs]))
