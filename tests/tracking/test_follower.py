from auricle.results.rows import Frame, Row
from auricle.tracking.follower import Follower


def test_only_a_new_talker_needs_two_rows():
    speaking_tracks = [1, 1, 0, 0, 2, 0, 0, 2, 2, 0, 0, 1]
    frames = [
        Frame(index / 10, [Row(index / 10, track, 40.0 * track, 0, 1)] if track else [])
        for index, track in enumerate(speaking_tracks)
    ]
    assert [row.track for row in Follower().follow_frames(frames)] == [1] * 7 + [2] * 3 + [1]
