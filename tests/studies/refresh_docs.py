"""Writes each example's output into the `text` block after it, and redraws the pictures."""

import os
import re
import tempfile

import matplotlib.pyplot as plt

import permformula as pf
from tests.test_docs import PAGES, ROOT, output_of


def refresh(page):
    names, printed = {}, ""

    def block(found):
        nonlocal printed
        if found[1] == "text":
            return f"```text\n{printed}```\n"
        printed = output_of(found[1], found[2], names)
        return found[0]

    text = re.sub(
        r"^```(\w+)\n(.*?)^```\n", block, page.read_text(encoding="utf-8"), flags=re.S | re.M
    )
    page.write_text(text, encoding="utf-8")
    if page.name == "README.md":
        plt.close("all")
        pf.run(
            "mean(weight) ~ group | shuffle(1000)", "PlantGrowth", rng=1
        ).plot().figure.set_size_inches(6.4, 2.8)
    for number, link in zip(plt.get_fignums(), re.findall(r"!\[.*\]\((.*)\)", text), strict=False):
        plt.figure(number).savefig(page.parent / link, dpi=100, metadata={"Software": None})
    plt.close("all")


if __name__ == "__main__":
    plt.switch_backend("agg")
    (ROOT / "docs" / "images").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for page in PAGES:
            refresh(page)
        os.chdir(ROOT)
