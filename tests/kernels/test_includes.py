"""Each kernel file says which others it uses. Includes share one scope, so only this checks it."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2] / "src_cython"
ORDER = re.findall(r'^include "(.+)\.pxi"', (ROOT / "kernels.pyx").read_text(), re.MULTILINE)
TEXTS = {name: (ROOT / f"{name}.pxi").read_text() for name in ORDER}


def code_of(text):
    return re.sub(r'(?s:""".*?""")|#.*|".*?"', "", text)


def mentions(code):
    """Calls, types and constants. Any other name could be a local variable."""
    return set(re.findall(r"(?<![\w.])(\w+(?=\()|[A-Z]\w*|\w+_t\b)", code))


def definitions(text):
    code = code_of(text)
    names = re.findall(r"^(?:def|cp?def|ctypedef)\b[^(=\n]*?(\w+) *[(=:]", code, re.MULTILINE)
    names += re.findall(r"^ctypedef .*\(\*(\w+)\)", code, re.MULTILINE)
    for line in re.findall(r"^(?:cdef |[A-Z]).*", code, re.MULTILINE):
        names += re.findall(r"\b([A-Z]\w*) =", line)
    for members in re.findall(r"^cp?def enum.*\n((?: .*\n)+)", code, re.MULTILINE):
        names += re.findall(r"^ +(\w+)", members, re.MULTILINE)
    for members in re.findall(r"^cdef extern.*\n((?: .*\n)+)", code, re.MULTILINE):
        names += re.findall(r"(\w+) *(?:\(|:?$)", members, re.MULTILINE)
    return set(names)


DEFINED = {name: definitions(text) for name, text in TEXTS.items()}


def test_every_file_is_included_once():
    files = [path.relative_to(ROOT).with_suffix("").as_posix() for path in ROOT.rglob("*.pxi")]
    assert sorted(ORDER) == sorted(files)


@pytest.mark.parametrize("name", ORDER)
def test_a_file_declares_what_it_uses(name):
    header = TEXTS[name].split("\n\n")[0]
    job, found, declared = header.partition("\n# Uses ")
    assert job.startswith("# ") and found, "A file opens with its job, and then a '# Uses' line."
    foreign = mentions(code_of(TEXTS[name])) - DEFINED[name]
    used = {other: sorted(foreign & DEFINED[other]) for other in ORDER if foreign & DEFINED[other]}
    assert re.findall(r"\w+/\w+", declared) == list(used), used
    assert set(used) <= set(ORDER[: ORDER.index(name)]), "A file may use only earlier ones."
