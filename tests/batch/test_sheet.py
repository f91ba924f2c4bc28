from pathlib import Path

import pytest

from fishtrack.batch.sheet import Sheet
from fishtrack.errors import InputError

RECORDINGS = {name: Path(f"/lab/{name}.mp4") for name in ("007", "day 1/a", "day 2/a")}


def values(tmp_path, text, recording="007", encoding="utf-8"):
    (tmp_path / "sheet.csv").write_text(text, encoding=encoding)
    return Sheet(tmp_path / "sheet.csv", RECORDINGS).values_for(recording, ["A1", "A2"])


@pytest.mark.parametrize(
    "text",
    [
        "recording,well,treatment,dose\n007,A1,Zoë,0.5\n",
        "\ufeffMy plates\n;;;\nFile;Well;Treatment;dose;\n7;a01; Zoë ;0,5;\n;;;\n",
        "well\ttreatment\tdose\nA1\tZoë\t0,5",
        'video,arena,treatment,dose\n"007.mp4",A1,"Zoë",0.5\nday 1\\a.mp4,A2,other,1\n',
    ],
)
def test_a_sheet_as_a_spreadsheet_saves_it(tmp_path, text):
    assert values(tmp_path, text) == {"A1": {"treatment": "Zoë", "dose": "0.5"}}


def test_a_column_of_plates_names_the_recordings(tmp_path):
    text = "Plate,Well,Treatment\n007,A1,drug\nday 1/a,A2,control\n"
    assert values(tmp_path, text) == {"A1": {"treatment": "drug"}}
    assert values(tmp_path, "plate,well,treatment\n007,A1,drug\n", "day 1/a") == {}
    assert values(tmp_path, "plate,well\nflat,A1\n") == {"A1": {"plate": "flat"}}
    assert values(tmp_path, "video,plate,well\n007,1,A1\n007,2,A2\n")["A2"] == {"plate": "2"}


def test_a_well_s_row_adds_to_its_recording_s(tmp_path):
    found = values(tmp_path, "recording,well,treatment,age\n007,A2,drug,\n007,,control,5\n")
    assert found == {"A1": {"treatment": "control", "age": "5"}, "A2": {"treatment": "drug", "age": "5"}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fish,treatment\n1,a", "needs a header with a column recording"),
        ("recording,treatment\n008,a", "line 2: '008' is not among"),
        ("recording,treatment\na,a", "line 2: 'a' could be day 1/a or day 2/a"),
        ("recording,well,treatment\n007,A1,a\n,A2,b", "line 3: the row names no recording"),
        ("well,treatment\nA1,a\nA01,b", "A1 has a row already, on line 2. If the recordings differ"),
        ("plate,well,treatment\n1,A1,a\n2,A2,b", "line 2: '1' is not among"),
        ("well,treatment\nZ9,a", "line 2: 007 has no arena or well 'Z9'"),
        ("well,dose\nA1,0,5", "line 2: '5' is in a column that has no heading"),
        ("well,dose,dose\nA1,0,5", "two columns dose"),
        ("recording,setup\n007,none.toml", "line 2: cannot read"),
        ("well,treatment\nA1,5 µM", "save it as CSV UTF-8"),
    ],
)
def test_a_sheet_that_does_not_fit_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        values(tmp_path, text, encoding="cp1252")
