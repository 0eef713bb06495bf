"""Runs the examples of the README and of docs/, and follows their links."""

import contextlib
import re
import shlex
import shutil
import socket
from pathlib import Path

import corpora
import numpy as np
import pytest
import soundfile
from PIL import Image
from talkers import render_walk
from waves import add_noise, make_bursts, render_plane_wave, render_sphere_wave

from auricle import load_array
from auricle.audio import devices
from auricle.audio.streams import AudioStream, Block
from auricle.cli.main import run_command
from auricle.training.loop import Trainer

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CUSTOM_POSITIONS = 0.045 * np.array([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]])
RECORDINGS = {
    "meeting.wav": "respeaker-usb4",
    "test.wav": "respeaker-hat6",
    "speakers.flac": "line:5:0.08",
    "takes/a.wav": CUSTOM_POSITIONS,
    "takes/b.wav": CUSTOM_POSITIONS,
    "front.wav": CUSTOM_POSITIONS,
    "pair.wav": "pair:0.08",
    "sphere.wav": "em32",
}
SIZE_OVERRIDES = {"simulate": ["--count", "1"], "reproduce": ["--test-clips", "1", "--jobs", "1"]}
SKIPPED_PATTERN = r"^(python[\d.]*|pip|bash|arecord) |--list-devices|\bsets/"


class TrainingStarted(Exception):
    pass


def render_recording(spec):
    array = load_array(spec)
    wave = render_sphere_wave if array.name == "em32" else render_plane_wave
    stream = np.zeros((16000, array.required_channel_count))
    stream[:, array.channel_indices] = add_noise(wave(make_bursts(1), array.positions, 3))
    return stream


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    """Create the files that the examples refer to."""
    with contextlib.chdir(tmp_path_factory.mktemp("reader")):
        sounds = {name: render_recording(spec) for name, spec in RECORDINGS.items()}
        sounds |= {f"LibriSpeech/test-clean/{n}-1-1.flac": make_bursts(2, n) for n in (1, 2)}
        for name, samples in (sounds | {"ESC-50/dog.wav": make_bursts(2)}).items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(name, samples, 16000)
        soundfile.write("walk.wav", render_walk(CUSTOM_POSITIONS, 0) / 4, 16000)
        Image.new("RGB", (40, 30)).save("view.jpg")
        Path("mine.json").write_text(f'{{"positions": {CUSTOM_POSITIONS.tolist()}}}')
        assert not run_command(["simulate", "pair-moving", "--count", "2", "--out", "my-recordings"])
        shutil.copytree(ROOT / "examples", "examples")
        shutil.copytree(ROOT / "src/auricle/weights/fa-stateformer", "models/mine")
        for task in (3, 4):
            corpora.write_locata(Path("LOCATA"), "benchmark2", task, "eval", duration_s=0.5)
        corpora.write_dcase(Path("STARSS23"))
        return Path.cwd()


@pytest.fixture
def run_example(example_files, run_cli, monkeypatch):
    @contextlib.contextmanager
    def open_fake_device(device, rate, channels):
        yield AudioStream(16000, channels, iter([Block(add_noise(np.zeros((3200, channels))))]))

    def interrupt_training(*_):
        raise TrainingStarted

    shutil.copytree(example_files, ".", dirs_exist_ok=True)
    monkeypatch.setattr(devices, "open_device_stream", open_fake_device)
    monkeypatch.setattr(Trainer, "_generate_batches", interrupt_training)
    return run_cli


@pytest.fixture
def reserved_port():
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(server.getsockname())
        yield server.getsockname()[1]


def find_code_blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page", [path for path in PAGES if find_code_blocks(path, "bash")], ids=lambda page: page.name
)
@pytest.mark.filterwarnings("ignore:.*does not receive")
def test_shell_examples_run(page, run_example, reserved_port):
    for line in "".join(find_code_blocks(page, "bash")).splitlines():
        arguments = shlex.split(line, comments=True)
        if not arguments or re.search(SKIPPED_PATTERN, line):
            continue
        *arguments, _, target = arguments if ">" in arguments else (*arguments, ">", "output")
        if arguments[0] == "printf":
            Path(target).write_text(arguments[1].replace(r"\n", "\n"))
            continue
        arguments = [
            path for word in arguments for path in (list(Path().glob(word)) if "*" in word else [word])
        ]
        # Port 0 selects a free port, and --send goes to one that this test holds.
        arguments = [re.sub(r"(?<=://127.0.0.1:)\d+", str(reserved_port), str(word)) for word in arguments]
        arguments += SIZE_OVERRIDES.get(arguments[1], []) + ["0"] * (arguments[-1] == "--web")
        try:
            status, _, messages = run_example(*(word for word in arguments[1:] if word != "--compile"))
        except TrainingStarted:
            if "--out" in arguments:  # Substitute for the model that training would write.
                shutil.copytree("models/mine", arguments[arguments.index("--out") + 1], dirs_exist_ok=True)
            continue
        assert status == 0, (line, messages)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if find_code_blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(page, run_example):
    samples = render_recording("circle:6:0.046")
    names = {"samples": samples, "blocks": np.split(samples, 10)}
    exec("".join(find_code_blocks(page, "python")), names)
    assert names["batch"]["active"].any() if page.name == "training.md" else names["row"].confidence >= 0.5


def test_array_file_example_loads(tmp_path):
    (tmp_path / "a.json").write_text(*find_code_blocks(ROOT / "docs/arrays.md", "json"))
    assert load_array(tmp_path / "a.json").coverage.axes[2, 2] == pytest.approx(-1)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
