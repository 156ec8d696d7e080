import openpyxl
import pandas as pd
import pytest

import permformula as pf
from permformula.data.files import read_file, read_text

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
        ('y,g\n1.125,a\n"1,2",a\n2.375,b\n', "decimals or thousands"),
        ("y;g\n1,125;a\n1.2;a\n2,375;b\n", "decimals or thousands"),
        ("y;x;g\n1.125;1,2;a\n2.375;2;b\n", 'row 1 has "1.125", whose point may'),
        ("y;g\n1.5;a\n2,5;b\n", 'row 2 has "2,5" and row 1 has "1.5"'),
        ("y,g\n45%,a\n45,a\n50%,b\n", "not all percents"),
        ("y,g\n$4,a\n€4,a\n$5,b\n", "one currency"),
        ("y,g\n$4,a\nfree,a\n$5,b\n", 'row 2 has "free"'),
        ("y,g\n1,control.\n2,control\n3,b\n", "final full stop"),
        ("y,g\n1,\uff41\n2,a\n3,b\n", "width of letters"),
        ("y\tg\n1\t150\t\n2\t250\t\n", "row names"),
        ("y\tg\n150\ta\tok\n250\tb\tok\n", "more cells"),
        ("g,y\na,1,5\nb,2,5\n", "more cells"),
        ("y,g\n1,a\n2,a\n4,b\n5,b\n12,\n", "totals of the rows above"),
    ],
)
def test_doubtful_files_are_refused_by_cause(text, message, tmp_path):
    (path := tmp_path / "bad.csv").write_text(text, encoding="utf-8")
    with pytest.raises(pf.FormulaError, match=message):
        pf.run("mean(y) ~ g", path)


QUALTRICS = 'id,y\nResponse ID,"How many, in all?"\n'
IMPORT_IDS = '"{""ImportId"":""a""}","{""ImportId"":""b""}"\n'


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ('pets,y\n1,1.125\n"1,2",2.375\n', [1.125, 2.375]),
        ("pets\ty\n1\t1.125\n1,2\t2.375\n", [1.125, 2.375]),
        ('pets,y\n1,"12,500"\n"1,2","9,750"\n', [12500, 9750]),
        ("x;y\n4,17;1,125\n5;2,375\n", [1.125, 2.375]),
        ("x;y\n4.17;1,125\n5;2,375\n", [1125, 2375]),
        ("x;y\n1;1.200\n2;950,5\n", [1200, 950.5]),
        ('y\n"$12,500.00"\n-$5\n$-6\n($7.50)\n8\n', [12500, -5, -6, -7.5, 8]),
        ("x;y\n1;12,50 €\n2;1 200,00 €\n", [12.5, 1200]),
        ("y\n45%\n7.1 %\n0\n", [0.45, 0.071, 0]),
        ("y\n1 150\n2 250\n", [150, 250]),
        ("y\n12 500\n9 750\n", [12500, 9750]),
        ('"y" "g"\n"7" 1,5 "a b"\n"3" 2 "c"\n', [1.5, 2]),
        ("y\tg\nFiat 128\t1\ta\nValiant\t2\tb\n", [1, 2]),
        ("# a note\n  year   y  g \n  1990 150  a\n  1991 250  b\n", [150, 250]),
        ('"y"\n"1",150\n"2",250\n', [150, 250]),
        ("y,g\n1,150,a\n2,250,b\n", [150, 250]),
        (",y,\n1,5,ok\n2,6,no\n", [5, 6]),
        ("Weights,\ny,1\na,2\nb,3\n", ["a", "b"]),
        ("y,g,\n150,a,ok\n250,a,ok\n", [150, 250]),
        ("y,,g\nyes,x,a\nyes,z,b\nno,w,b\n", ["yes", "yes", "no"]),
        ("y,g\n150,a,\n250,b,\n", [150, 250]),
        ("Sales,,\ny,2019,2020\na,1,2\nb,3,4\n", ["a", "b"]),
        (f"{QUALTRICS}{IMPORT_IDS}R1,3\nR2,4\n", [3, 4]),
        (f"{QUALTRICS}R1,3\nR2,4\n", [3, 4]),
        ("Respondent ID,y,Pets,\n,Response,Cat,Dog\n11,yes,Cat,\n12,no,Cat,Dog\n", ["yes", "no"]),
        ("id,y\n,Response\n2,None\n3,Response\n", ["Response", "None", "Response"]),
        ("id,y\n1,2\n2,3\n3,4\nTotal,9\nMean,3\n", [2, 3, 4]),
        ("kind,y\nLDL,2\nHDL,3\nTotal,7\n", [2, 3, 7]),
        ("g,y\na,1\nb,2\nc,3\nd,6\n", [1, 2, 3, 6]),
        (f"y,x\n{2**60 + 1},1\n{2**60 + 2},2\n", [2**60 + 1, 2**60 + 2]),
    ],
)
def test_a_column_is_read_as_it_was_meant(text, wanted):
    assert read_text(text.encode(), "table")["y"].tolist() == wanted


def test_a_surveymonkey_question_names_its_parts():
    text = b"Respondent ID,Age,Pets,\n,Open-Ended Response,Cat,Dog\n11,30,Cat,\n12,41,,Dog\n"
    assert list(read_text(text, "table")) == ["Respondent ID", "Age", "Pets - Cat", "Pets - Dog"]


@pytest.mark.parametrize(
    ("label", "encoding"),
    [("Zoë \x8d", "latin-1"), ("Zoë\u2019s €", "cp1252"), ("Łódź €4", "utf-8")],
)
def test_encodings(label, encoding):
    assert read_text(f"y,g\n1,{label}\n2,b\n".encode(encoding), "table").g[0] == label


def test_a_lone_column_counts_its_missing_values():
    assert read_text(b"y\n1\nNA\n\n3\n", "table").y.isna().tolist() == [False, True, False]


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_typed_cell_stays_typed(tmp_path):
    rows = [["dose", "y", "x"], ["0,5", 1.125, 1.125], ["1,5", 2.375, "1,5"]]
    table = read_file(workbook(tmp_path / "book.xlsx", data=rows))
    assert table.to_dict("list") == {"dose": [0.5, 1.5], "y": [1.125, 2.375], "x": [1.125, 1.5]}
    table = read_file(workbook(tmp_path / "book.xlsx", data=[["item"], ["1.1"], ["1.10"]]))
    assert table["item"].tolist() == ["1.1", "1.10"]


def test_the_sheet_that_has_the_columns(tmp_path):
    sheets = {
        "notes": [["About"], ["Made up"]],
        "a": [["y", "g"], [1, 2]],
        "b": [["y", "h"], [3, 4]],
    }
    path = workbook(tmp_path / "book.xlsx", **sheets)
    assert read_file(path, ["Y", "h", "all"]).y.tolist() == [3]
    with pytest.raises(pf.FormulaError, match="the sheets a and b could each be"):
        read_file(path, ["y"])
    for names in (["g", "h"], ["x"]):
        with pytest.raises(pf.FormulaError, match=r"notes \(About\), a \(y and g\) and b"):
            read_file(path, names)
    path = workbook(tmp_path / "book.xlsx", a=sheets["a"], b=sheets["b"])
    assert read_file(path, ["y"]).y.tolist() == [1]


@pytest.mark.parametrize("ending", ["xlsx", "parquet", "sav", "dta", "rds", "rda"])
@pytest.mark.filterwarnings("ignore:Unknown file type")
def test_a_broken_or_absent_file_is_named(ending, tmp_path):
    path = tmp_path / f"broken.{ending}"
    with pytest.raises(pf.FormulaError, match="cannot be read: No such file"):
        pf.run("mean(y)", path)
    path.write_text("y\n1\n")
    with pytest.raises(pf.FormulaError, match=r"broken\.\w+ cannot be read"):
        pf.run("mean(y)", path)


def test_as_numeric_reads_as_the_file_does(tmp_path):
    (path := tmp_path / "pay.csv").write_text('pay,x\n"12,500",1\nunknown,2\n"9,500",3\n')
    assert pf.run("mean(as.numeric(pay))", path).statistic == 11_000
    path.write_text("pay;x\n12,500;1,5\nunknown;2\n9,500;3\n")
    assert pf.run("mean(as.numeric(pay))", path).statistic == 11


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_name_finds_its_column_in_another_case(ending, tmp_path):
    table = pd.DataFrame({"Y": [1, 2, 4, 9], "G": [0, 0, 1, 1], "PI": 0, "ALL": [1, 0, 0, 2]})
    getattr(table, f"to_{ending}")(path := tmp_path / f"table.{ending}", index=False)
    assert pf.run("mean(y) | where(Y > pi)", path).statistic == 6.5
    assert pf.run("mean(y + g)", path, env={"g": 10}).statistic == 14
    assert pf.run("mean(D$y)", env={"D": path}) == 4
    assert pf.run("mean(.) ~ g | shuffle(all)", path).tidy().term.tolist() == ["Y", "PI", "ALL"]
    with pytest.raises(pf.FormulaError, match="The columns are y, G, PI and ALL"):
        pf.run("mean(y) ~ treatment", path)


def test_a_name_that_matches_two_columns_is_neither(tmp_path):
    (path := tmp_path / "table.csv").write_text("Age,AGE\n1,2\n3,4\n")
    with pytest.raises(pf.FormulaError, match="no column called age"):
        pf.run("mean(age)", path)


def test_a_formula_picks_its_sheet(tmp_path):
    path = workbook(tmp_path / "book.xlsx", notes=[["About"], ["Made up"]], data=[["y"], [1], [3]])
    assert pf.run("mean(y)", path).statistic == 2


@pytest.mark.parametrize("separator", ",;\t ")
@pytest.mark.parametrize("last", ["2", "NA"])
def test_identifiers_that_differ_in_leading_zeros_stay_apart(separator, last):
    text = f"id,y\n001,1\n1,2\n001,3\n1,06\n{last},9\n".replace(",", separator)
    table = read_text(text.encode(), "table")
    assert pf.run("mean(y ~ id, na.rm=TRUE)", table)[["001", "1"]].tolist() == [2, 4]
    with pytest.raises(pf.FormulaError, match='both "001" and "1"'):
        pf.run("coef(lm(y ~ id))", table)


def test_leading_zeros_alone_leave_numbers():
    assert read_text(b"y,x\n01,1.0\n02,1\n10,1.00\n", "table").sum().tolist() == [13, 3]


@pytest.mark.parametrize("ending", ["gz", "bz2"])
def test_compressed_text_is_unpacked(ending, tmp_path):
    table = pd.DataFrame({"y": [1.5, 2.0], "g": ["a", "b"]})
    table.to_csv(path := tmp_path / f"table.csv.{ending}", index=False)
    assert read_file(path).to_dict("list") == table.to_dict("list")


@pytest.mark.parametrize("ending", ["zip", "xz", "tar.gz"])
def test_an_archive_is_refused(ending, tmp_path):
    pd.DataFrame({"y": [1.5, 2.0]}).to_csv(path := tmp_path / f"table.csv.{ending}")
    with pytest.raises(pf.FormulaError, match="is not text"):
        read_file(path)
