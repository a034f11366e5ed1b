import re

from tests.support import ROOT


def examples(page):
    """A page's code blocks whose first line is a comment naming a file, by that name."""
    blocks = re.findall(r"```\w+\n# ([\w.]+\.\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return dict(blocks)


def write_examples(folder, *pages):
    for page in pages:
        for name, code in examples(page).items():
            (folder / name).write_text(code)
