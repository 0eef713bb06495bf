"""The locked dependencies install on a 64-bit ARM Linux without a compiler."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_dependency_has_an_aarch64_wheel():
    packages = {
        each["name"]: each for each in tomllib.loads((ROOT / "uv.lock").read_text("utf-8"))["package"]
    }
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [project["optional-dependencies"][extra] for extra in ("live", "media", "sofa")]
    pending = [re.match(r"[\w-]+", line)[0] for lines in (project["dependencies"], *extras) for line in lines]
    tag = "cp" + (ROOT / ".python-version").read_text().strip().replace(".", "")
    pattern = rf"-none-any\.whl|-({tag}|abi3|none)-manylinux[\w.]*_aarch64\.whl"
    checked = set()
    while pending:
        package = packages[pending.pop()]
        assert any(re.search(pattern, wheel["url"]) for wheel in package.get("wheels", [])), package["name"]
        checked.add(package["name"])
        pending += {each["name"] for each in package.get("dependencies", [])} - checked
    assert {"numpy", "llvmlite", "cffi"} <= checked
