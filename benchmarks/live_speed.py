"""`auricle listen --stdin` on one core: the delay from sound to row, and its memory over a long stream.

python benchmarks/live_speed.py [--minutes 60]
"""

import argparse
import json
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import soxr
from locate_speed import RATE, make_recording

import auricle

ARRAY = "circle:4:0.032"


def start_listener(rate: int) -> subprocess.Popen:
    options = "--array", ARRAY, "--stdin", "--rate", str(rate), "--encoding", "f32le", "--format", "json"
    command = sys.executable, "-m", "auricle", "listen", *options, "--threads", "1"
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def measure_delays_ms(samples: np.ndarray, rate: int) -> list[float]:
    """Return the delay from each frame's first sample to its output, with 10 ms blocks in real time."""
    process = start_listener(rate)
    started = time.monotonic()

    def write_blocks() -> None:
        for index, block in enumerate(np.split(samples, 100 * len(samples) // rate), 1):
            time.sleep(max(started + index / 100 - time.monotonic(), 0))
            process.stdin.write(block.astype("<f4").tobytes())
            process.stdin.flush()
        process.stdin.close()

    threading.Thread(target=write_blocks).start()
    delays = [time.monotonic() - started - (json.loads(line)["time_s"] - 0.05) for line in process.stdout]
    return [1e3 * delay for delay in delays[30:]]  # Skips start-up.


def report_memory(samples: np.ndarray, minutes: int) -> None:
    process = start_listener(RATE)
    data = samples.astype("<f4").tobytes()
    started = time.monotonic()
    threading.Thread(target=lambda: sum(1 for _ in process.stdout)).start()
    for minute in range(1, minutes + 1):
        for _ in range(60 * RATE // len(samples)):
            process.stdin.write(data)
        if minute in (1, minutes):
            pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
            print(f"after {minute} minutes: {pages * 4096 / 1e6:.0f} MB")
    process.stdin.close()
    process.wait()
    print(f"{60 * minutes / (time.monotonic() - started):.0f} times real time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=60)
    minutes = parser.parse_args().minutes
    sound = make_recording(auricle.load_array(ARRAY), 10)
    for rate in (RATE, 48000):
        delays = measure_delays_ms(soxr.resample(sound, RATE, rate), rate)
        print(f"at {rate} Hz: median {np.median(delays):.0f} ms, longest {max(delays):.0f} ms", flush=True)
    report_memory(sound, minutes)
