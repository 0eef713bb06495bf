import numpy as np
import pytest
import soundfile
from waves import to_unit_vector

from auricle import InputError
from auricle.datasets.discovery import find_recordings
from auricle.datasets.label_files import read_truth

HEADER = "time_s,source,azimuth_deg,elevation_deg\n"
CLEAN = HEADER + "0.05,0,10.5,0\n0.15,0,11,0\n0.15,1,-100,20\n"


def parse_truth(tmp_path, text):
    (tmp_path / "a.truth.csv").write_bytes(text.encode())
    return read_truth(tmp_path / "a.truth.csv", 1.0)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").upper(),
        CLEAN.replace(HEADER, HEADER + "(s),-,deg,°\n").replace("11", "11°"),
        "\ufeffTalkers, take 2\n\n" + CLEAN.replace("\n", "\r\n,,,\r\n"),
        CLEAN.replace(",", ", ").replace("-", "\N{MINUS SIGN}") + HEADER,
        "Source,Note,Elevation (deg),Azimuth (deg),Time (s)\nAnn,hi,,10.5,0\nAnn,,,11,0.1\nBo,,20,260,0.1\n",
    ],
)
def test_spreadsheet_variants_give_the_same_truth(tmp_path, text):
    truth = parse_truth(tmp_path, text)
    assert (truth.frames.tolist(), truth.sources.tolist(), truth.static) == ([0, 1, 1], [0, 0, 1], False)
    np.testing.assert_allclose(truth.directions, to_unit_vector([10.5, 11, -100], [0, 0, 20]), atol=1e-12)


def test_elevation_may_be_omitted_but_not_misspelled(tmp_path):
    assert parse_truth(tmp_path, "time_s,source,azimuth_deg\n0,a,30").directions[0] == pytest.approx(
        to_unit_vector(30)
    )
    with pytest.raises(InputError, match="needs a header"):
        parse_truth(tmp_path, CLEAN.replace("elevation_deg", "elev"))


def test_row_without_time_applies_to_all_frames(tmp_path):
    assert parse_truth(tmp_path, HEADER + ",0,10,0\n,1,20,0\n").static
    assert np.bincount(parse_truth(tmp_path, CLEAN + ",fan,90,0\n").frames).tolist() == [2, 3, *[1] * 8]
    assert parse_truth(tmp_path, HEADER).max_simultaneous_sources == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs a header"),
        (CLEAN.replace("azimuth_deg", "azimuth_rad"), "needs a header"),
        (CLEAN + "250,0,10,0\n", "line 5 is at 250 s"),
        (CLEAN + "0.16,1,3,0\n", "line 5 gives a source a second direction"),
        (CLEAN + "0.25,0,,0\n", "line 5 needs a number.*azimuth_deg"),
        (CLEAN + "0.25,0,nan,0\n", "line 5 needs a number"),
        (CLEAN + "0.25,0,10,120\n", "from -90 to 90"),
        (CLEAN + "0,25,0,10,0\n", "decimal commas"),
    ],
)
def test_errors_name_the_line_and_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"a.truth.csv: .*{cause}"):
        parse_truth(tmp_path, text)


def test_incomplete_directory_is_refused(tmp_path):
    def assert_refused(cause):
        with pytest.raises(InputError, match=cause):
            find_recordings(tmp_path)

    assert_refused("no labelled recordings")
    (tmp_path / "a.truth.csv").write_text(CLEAN)
    assert_refused(r"no array\.json")
    (tmp_path / "array.json").write_text('{"positions": [[0, 0, 0], [0.08, 0, 0]]}')
    assert_refused("no recording beside it")
    soundfile.write(tmp_path / "A.WAV", np.zeros((8000, 2)), 16000)
    assert [recording.duration_s for recording in find_recordings(tmp_path)] == [0.5]
    soundfile.write(tmp_path / "b.wav", np.zeros((8000, 2)), 16000)
    assert_refused(r"no b\.truth\.csv")


def test_segments_give_the_frames_whose_center_they_contain(tmp_path):
    truth = parse_truth(
        tmp_path, "Start (s);End (s);Track;Azimuth (deg)\n0,15;0,35;Ann;10\n0,3;0,5;Bo;50\n0,81;0,84;Ann;20\n"
    )
    assert list(zip(truth.frames.tolist(), truth.sources.tolist())) == [
        (1, 0),
        (2, 0),
        (3, 1),
        (4, 1),
        (8, 0),
    ]
    np.testing.assert_allclose(truth.directions, to_unit_vector(np.array([10, 10, 50, 50, 20]), np.zeros(5)))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("0.5,0.2,a,10", "start_s < end_s"),
        ("0,500,a,10", "recording's duration"),
        ("0,inf,a,10", "needs a number"),
        ("0,,a,10", "under end_s"),
        ("0,0.6,a,10\n0.4,1,a,20", "second direction"),
        ("\n".join(f"0,1,{index},10" for index in range(1000)), "over 16 sources"),
    ],
)
def test_invalid_segments_are_refused(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        parse_truth(tmp_path, f"start_s,end_s,source,azimuth_deg\n{rows}\n")


def test_source_names_match_in_any_unicode_form(tmp_path):
    truth = parse_truth(tmp_path, HEADER + "0.05,Zo\u00eb,10,0\n0.15,Zoe\u0308,10,0\n")
    assert truth.sources.tolist() == [0, 0]
