"""Small synthetic fixtures in the layouts of LOCATA and DCASE."""

import numpy as np
import soundfile
from waves import add_noise, make_bursts, render_moving_wave, render_sphere_wave, to_unit_vector

from auricle import load_array

CLOCK = ["year", "month", "day", "hour", "minute", "second"]
ROTATION = [f"rotation_{row}{column}" for row in "123" for column in "123"]
POSE = [*CLOCK, *"xyz", "ref_vec_x", "ref_vec_y", "ref_vec_z", *ROTATION]
PRESETS = {
    "dicit": "locata-dicit",
    "benchmark2": "locata-robot",
    "eigenmike": "locata-eigenmike",
    "dummy": "locata-hearing-aids",
}


def write_table(path, names, rows):
    np.savetxt(path, rows, "%.10g", "\t", header="\t".join(names), comments="")


def write_locata(root, name, task=1, split="dev", duration_s=2.0, yaw_rate_deg_s=0.0, onset_s=0.0):
    """Write a recording of a rotating array at (1, 1, 1) and a talker at (2, 3, 1), at 63.43 degrees."""
    directory = root / split / f"task{task}" / "recording1" / name
    directory.mkdir(parents=True)
    times = np.arange(round(120 * duration_s)) / 120
    minutes, second = np.divmod(59 * 60 + 59.5 + times, 60)  # Crosses an hour boundary.
    clock = np.column_stack(np.broadcast_arrays(2017, 1, 25, 15 + minutes // 60, minutes % 60, second))
    valid = np.arange(len(times)) != 7
    write_table(directory / "required_time.txt", [*CLOCK, "valid_flag"], np.column_stack([clock, valid]))

    yaw = yaw_rate_deg_s * times
    positions = load_array(PRESETS[name]).positions
    rotations = np.stack([to_unit_vector(yaw), to_unit_vector(yaw + 90), to_unit_vector(0 * yaw, 90)], axis=2)
    microphones = (1 + positions @ rotations.mT).reshape(len(times), -1)
    poses = np.column_stack(
        [clock, np.ones((len(times), 3)), to_unit_vector(yaw + 90), rotations.reshape(-1, 9)]
    )
    columns = [f"mic{number + 1}_{axis}" for number in range(len(positions)) for axis in "xyz"]
    array_poses = np.column_stack([poses, microphones])
    array_poses[~valid, 6:] = np.nan
    write_table(directory / f"position_array_{name}.txt", POSE + columns, array_poses)
    poses[:, 6:9] = 2, 3, 1
    write_table(directory / "position_source_talker1.txt", POSE, poses)

    sample_times = np.arange(round(16000 * duration_s)) / 16000
    sound = make_bursts(duration_s) * (sample_times >= onset_s)
    azimuth = 63.43 - yaw_rate_deg_s * sample_times
    signals = (
        render_sphere_wave(sound, positions, 63.43)
        if name == "eigenmike"
        else render_moving_wave(sound, positions, azimuth)
    )
    soundfile.write(directory / f"audio_array_{name}.wav", add_noise(signals), 16000)
    write_table(directory / f"VAD_{name}_talker1.txt", ["VAD"], sample_times >= onset_s)
    return directory


def write_dcase(root, rows="{frame},1,0,60,20,150"):
    """A second of one source at azimuth 60 and elevation 20, in both formats."""
    x, y, z = to_unit_vector(60, 20)
    sounds = {
        "foa": make_bursts(1)[:, None] * [1, y, z, x],
        "mic": render_sphere_wave(
            make_bursts(1), 0.042 * to_unit_vector([45, -45, 135, -135], [35, -35, -35, 35]), 60, 20
        ),
    }
    for kind in ("foa", "mic", "metadata"):
        (directory := root / f"{kind}_dev" / "dev-test-tau").mkdir(parents=True)
        if kind in sounds:
            soundfile.write(directory / "fold4_room2_mix001.wav", add_noise(sounds[kind]), 16000)
    path = directory / "fold4_room2_mix001.csv"
    path.write_text("".join(rows.format(frame=frame) + "\n" for frame in range(10)))
    return path
