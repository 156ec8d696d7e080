import pandas as pd
import pytest

import permformula as pf

CLEAN = "größe,group\n1.5,None\n2.25,None\n3,None\n,None\n4.5,café\n1006.5,café\n7,café\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons": CLEAN.replace(",", ";").encode(),
    "decimal commas": EUROPEAN.encode(),
    "thousands": EUROPEAN.replace("1006", "1.006").encode(),
    "quoted thousands": CLEAN.replace("1006.5", '"1,006.5"').encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "empty rows": CLEAN.replace("\n", "\n,\n\n").encode(),
    "title": f"Plants, spring trial, second try\n\n{CLEAN}".encode(),
    "padded title": f"Plants;\n;\n{EUROPEAN}".encode(),
    "NA": CLEAN.replace("\n,", "\nNA,").encode(),
    "row numbers": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.split())).encode(),
}


def check(path):
    assert pf.run("mean(größe ~ group, na.rm=TRUE)", path).to_dict() == {
        "café": 1018 / 3,
        "None": 2.25,
    }
    assert pf.run("mean(.) ~ group", path).tidy().term.tolist() == ["größe"]


@pytest.mark.parametrize("way", SAVED)
def test_text_files_as_people_save_them(way, tmp_path):
    (path := tmp_path / "plants.csv").write_bytes(SAVED[way])
    check(path)


def test_excel_and_parquet(tmp_path):
    table = pd.DataFrame(
        {"größe": [1.5, 2.25, 3, None, 4.5, 1006.5, 7], "group": ["None"] * 4 + ["café"] * 3}
    )
    table.to_parquet(tmp_path / "plants.parquet")
    with pd.ExcelWriter(tmp_path / "plants.xlsx") as book:
        table.to_excel(book, index=False, startrow=2, startcol=1)
        book.sheets["Sheet1"]["A1"] = "Spring trial"
    check(tmp_path / "plants.parquet")
    check(str(tmp_path / "plants.xlsx"))


def test_one_column_with_decimal_commas(tmp_path):
    (path := tmp_path / "y.csv").write_text("y\n1,5\n2\n2,5\n")
    assert pf.run("mean(~ y)", path) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y,g\n1,a\n2,a\nlost,b\n4,b\n", 'row 3 has "lost"'),
        ("y,g\n1,Control\n2,control \n3,b\n4,b\n", "differ only in case or spaces"),
        ("y;g\n1,234;a\n2,500;a\n3,100;b\n4,750;b\n", "decimals or thousands"),
        ("y,g\n1,a\n2,5,a\n3,b\n4,b\n", "row 2 has more cells"),
        ("y,y,g\n1,2,a\n3,4,b\n", "several columns called y"),
        ("\n\n", "is empty"),
    ],
)
def test_doubtful_files_are_refused_by_cause(text, message, tmp_path):
    (path := tmp_path / "bad.csv").write_text(text)
    with pytest.raises(pf.FormulaError, match=message):
        pf.run("mean(y) ~ g", path)
