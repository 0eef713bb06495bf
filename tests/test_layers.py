"""The import layers of docs/architecture.md."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "auricle"
LAYERS = """errors arraytypes schema config parallel jit io dsp audio geometry features model_store methods
plots results tracking calibration diagnostics separation triangulation sinks pipeline datasets
simulation evaluation nn training experiments cli __main__""".split()  # noqa: SIM905


def list_imports():
    """Yield (layer, imported name) for every import statement, including those inside functions."""
    for path in SOURCE.rglob("*.py"):
        layer = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))) if layer != "__init__" else ():
            if isinstance(node, ast.ImportFrom):
                assert not node.level
                yield from ((layer, f"{node.module}.{alias.name}") for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((layer, alias.name) for alias in node.names)


def test_layers_import_only_earlier_layers():
    edges = {(layer, name.split(".")[1]) for layer, name in list_imports() if name.startswith("auricle.")}
    assert {layer for layer, _ in edges} <= set(LAYERS)
    assert not {(a, b) for a, b in edges if b != "__version__" and LAYERS.index(b) > LAYERS.index(a)}


def test_only_nn_and_training_import_the_train_extra():
    extra = {"torch", "lightning", "safetensors", "onnx", "onnxscript"}
    assert {layer for layer, name in list_imports() if name.split(".")[0] in extra} == {"nn", "training"}


def test_architecture_page_lists_the_layers_in_order():
    layout = (ROOT / "docs" / "architecture.md").read_text("utf-8").split("## ")[1]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", layout, re.MULTILINE))
    assert re.findall(r"`(\w+)/?`", first_cells) == LAYERS[:-1]
