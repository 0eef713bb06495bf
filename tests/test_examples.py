import os
import re
import runpy
import sys
from functools import partial
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
import soundfile
from scipy.spatial.transform import Rotation
from talkers import make_voice
from waves import RING, add_noise, render_plane_wave, to_unit_vector

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_stream_example_tracks_two_talkers(capsys):
    runpy.run_path(EXAMPLES / "follow_a_stream.py")
    assert {"1", "2"} <= set(re.findall(r"track (\d+)", capsys.readouterr().out))


def test_room_example_locates_the_claps(capsys):
    runpy.run_path(EXAMPLES / "simulate_a_room.py")
    assert re.fullmatch(r"a source at 4[3-7] degrees\n", capsys.readouterr().out)


def test_ros_example_publishes_on_stand_ins(monkeypatch, tmp_path):
    """ROS 2 is replaced by mocks, so this tests only the example's own logic."""
    ros = MagicMock(Node=MagicMock, Pose=MagicMock, Vector3Stamped=MagicMock, Int16MultiArray=dict)
    for name in ("rclpy", "rclpy.node", "geometry_msgs.msg", "std_msgs.msg"):
        monkeypatch.setitem(sys.modules, name, ros)
    example = runpy.run_path(EXAMPLES / "ros2_node.py")
    orientation = example["build_pose"]({"azimuth_deg": 120, "elevation_deg": 30}).orientation
    rotation = Rotation.from_quat([getattr(orientation, axis) for axis in "xyzw"])
    np.testing.assert_allclose(rotation.apply([1, 0, 0]), to_unit_vector(120, 30), atol=1e-9)

    soundfile.write(tmp_path / "a.wav", add_noise(render_plane_wave(make_voice(1, 0), RING, 90)), 16000)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    node = MagicMock(options=f"--array circle:4:0.04 --file {tmp_path / 'a.wav'}")
    node.publish_frames = partial(example["AuricleNode"].publish_frames, node)
    example["AuricleNode"].run(node)
    assert node.sources.publish.call_count == 10
    assert node.target.publish.call_args.args[0].vector.y == pytest.approx(1, abs=0.05)
    assert sum(len(call.args[0]["data"]) for call in node.audio.publish.call_args_list) == 16000
