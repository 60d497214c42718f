"""Reads the reports of `tutti suite` with other parsers.

agree FOLDER: prints the tests' statuses, if all four reports have the same.
text SEED: checks that random text reaches a program, a shell and every report unchanged.
"""

import json
import random
import re
import shlex
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

PIECES = [
    *"<>&\"'`$\\#;|*é☃%",
    "%s",
    "a b",
    "]]>",
    "</pre><script>",
    "$(echo 1)",
    "&amp;",
    "# SKIP",
    "${HOME}",
]


class Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.tags: set[str] = set()
        self.statuses: list[str | None] = []
        self.texts: list[str] = []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags.add(tag)
        assert not {"src", "href"} & dict(attrs).keys()
        if tag == "details":
            self.statuses.append(dict(attrs)["class"])

    def handle_data(self, data: str) -> None:
        self.texts.append(data)


def read(folder: Path) -> tuple[list[Any], list[ElementTree.Element], Page]:
    tests = json.loads((folder / "results.json").read_bytes())["tests"]
    cases = ElementTree.parse(folder / "junit.xml").findall("*/testcase")
    lines = re.findall(r"^(?:not )?ok .*", (folder / "results.tap").read_text(encoding="utf-8"), re.M)
    page = Page(folder / "report.html")
    for test, case, line in zip(tests, cases, lines, strict=True):
        assert case.get("name") == test["name"] and test["name"] in page.texts
        assert (test["status"] == "failed") == (case.find("failure") is not None) == line.startswith("not")
        assert (test["status"] == "skipped") == (case.find("skipped") is not None) == (" # SKIP " in line)
        assert (test["status"] == "flaky") == (case.find("flakyFailure") is not None)
    order = ["failed", "flaky", "skipped", "passed"]
    assert page.statuses == sorted((test["status"] for test in tests), key=order.index)
    assert "script" not in page.tags
    return tests, cases, page


def check_text(seed: int) -> None:
    generator = random.Random(seed)
    texts = [f"{i}" + "".join(generator.choices(PIECES, k=6)) for i in range(40)]
    script = r"""printf '%s\n' "$0" "$TEXT"; printf '\377\001\357\277\277'; exit 1"""
    tests = [
        {
            "name": text,
            "command_args": shlex.join(["-c", script, text]),
            "env_variables": {"TEXT": f"{text}\n"},
        }
        for text in texts
    ]
    plan = {
        "test_configurations": {"c": {"binary": "/bin/sh", "is_gtest": False, "tests": tests}},
        "test_suites": [{"name": texts[0], "config": "c"}],
    }
    Path("plan.json").write_text(json.dumps(plan))
    command = ["tutti", "suite", "plan.json", "-o", "out"]
    subprocess.run(command, capture_output=True, check=False)
    results, cases, page = read(Path("out"))
    for text, result, case in zip(texts, results, cases, strict=True):
        printed = f"{text}\n{text}\n\n"
        assert result["name"] == text and case.findtext("system-out", "").startswith(printed), (seed, text)
        assert any(printed in shown for shown in page.texts), (seed, text)

    listing = subprocess.run([*command, "--dry-run"], capture_output=True, check=True).stdout
    replayed = subprocess.run(["bash"], input=listing, capture_output=True, check=False).stdout
    assert replayed == b"".join(Path("out", result["attempts"][0]["log"]).read_bytes() for result in results)


if sys.argv[1] == "agree":
    print(*(test["status"] for test in read(Path(sys.argv[2]))[0]))
else:
    check_text(int(sys.argv[2]))
