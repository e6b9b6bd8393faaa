import unicodedata

import pytest

import packtool
from tests.making import column, convert, named_labels, noise, put

NAMES = ["a.jpg", "b 1.png", "café.jpg"]
EXPECTED = {"a.jpg": "cat", "b 1.png": "sea lion", "café.jpg": "zèbre"}
PLAIN = "file,label\na.jpg,cat\nb 1.png,sea lion\ncafé.jpg,zèbre\n"


@pytest.fixture
def labelled(tmp_path, out):
    def run(table, name="labels.csv", names=NAMES, **options):
        for seed, each in enumerate(names):
            put(tmp_path / "images" / each, noise(seed))
        return convert("folder", tmp_path / "images", out, labels=put(tmp_path / name, table), **options)

    return run


FORMS = {
    "plain": PLAIN,
    "no heading": PLAIN.partition("\n")[2],
    "BOM and CRLF": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "UTF-16 with tabs": PLAIN.replace(",", "\t").encode("utf-16"),
    "Windows' code page": PLAIN.encode("cp1252"),
    "decomposed accents": unicodedata.normalize("NFD", PLAIN),
    "semicolons": "sep=;\n" + PLAIN.replace(",", ";"),
    "spaces": PLAIN.replace(",", " "),
    "spaces with no heading": PLAIN.replace(",", " ").partition("\n")[2],
    "padding": PLAIN.replace(",", " , "),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in PLAIN.splitlines()),
    "title and blank rows": "Zoo photos,\nExported on Monday\n,\n" + PLAIN.replace("\n", "\n\n,\n"),
    "empty columns": PLAIN.replace("\n", ",,\n"),
    "letter case": PLAIN.replace("file,label", "FILE,Label").replace("a.jpg", "A.JPG"),
    "no extensions": PLAIN.replace(".jpg", "").replace(".png", ""),
    "absolute paths": "path,class\nC:\\zoo\\a.jpg,cat\nC:\\zoo\\b 1.png,sea lion\nC:\\zoo\\café.jpg,zèbre",
    "the folder's name": "cat,images/a.jpg\nsea lion,./images/b 1.png\nzèbre,images/café.jpg",
    "pandas": ",image,age,label\n0,a.jpg,3,cat\n1,b 1.png,4,sea lion\n2,café.jpg,5,zèbre",
    "two tables joined": PLAIN.replace("café", "file,label\ncafé"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_ordinary_form_of_a_table_gives_the_same_labels(labelled, out, form):
    assert labelled(FORMS[form]) == ""
    assert named_labels(out) == EXPECTED


@pytest.mark.parametrize(
    ("name", "table", "expected"),
    [
        ("a.csv", "id,label\na,3\nb 1,10\ncafé,3.0", [3, 10, 3]),
        ("a.csv", "id,score\na,0.5\nb 1,2\ncafé,-1", [0.5, 2, -1]),
        ("a.csv", "id,tags\na,1 2\nb 1,0\ncafé,", [[1, 2], [0], []]),
        ("a.csv", "id,smiling,hat\na,1,0\nb 1,0,0\ncafé,1,1", [[1, 0], [0, 0], [1, 1]]),
        ("a.lst", "7 \t 2.000000 \t a.jpg\n3\t0.000000\tb 1.png\n5\t1.000000\tcafé.jpg", [2, 0, 1]),
        ("a.lst", "0\t2\t0.5\ta.jpg\n1\t0\t1\tb 1.png\n2\t1\t3\tcafé.jpg", [[2, 0.5], [0, 1], [1, 3]]),
    ],
)
def test_numbers_stay_numbers(labelled, out, name, table, expected):
    labelled(table, name)
    assert column(out, "label") == expected


@pytest.mark.parametrize(
    "table",
    [
        "a,cat|dog\nb 1,dog\ncafé,cat",
        "a,cat,dog\nb 1,dog\ncafé,cat",
        "a,cat\na,dog\nb 1,dog\ncafé,cat",
        "id,tags\na,\"['cat', 'dog']\"\nb 1,['dog']\ncafé,['cat']",
        "id,label1,label2\na,cat,dog\nb 1,dog,\ncafé,cat,",
    ],
)
def test_several_labels_come_as_lists(labelled, out, table):
    labelled(table)
    assert list(named_labels(out).values()) == [["cat", "dog"], ["dog"], ["cat"]]


def test_a_name_with_a_space_is_cut_only_when_asked(labelled, out):
    table = "id,label\na,hot dog\nb 1,hot\ncafé,dog"
    assert "--label-separator" in labelled(table)
    assert named_labels(out)["a.jpg"] == "hot dog"
    labelled(table, label_separator=" ", overwrite=True)
    assert named_labels(out)["a.jpg"] == ["hot", "dog"]


@pytest.mark.parametrize("table", ["id,label\n0,1\n1,2\n2,0\n", "label,id\n1,0\n2,1\n0,2\n", "0,1\n1,2\n2,0\n"])
def test_numbered_files_are_not_confused_with_numbered_labels(labelled, out, table):
    labelled(table, names=["000.png", "001.png", "002.png"])
    assert column(out, "label") == [1, 2, 0]


def test_a_doubtful_column_is_asked_for(labelled, out):
    table = "file,animal,site\na,cat,x\nb 1,sea lion,y\ncafé,zèbre,z"
    with pytest.raises(packtool.PacktoolError, match=r"(?s)animal, site.*--label-column animal"):
        labelled(table)
    labelled(table, label_column="animal")
    assert named_labels(out) == EXPECTED


@pytest.mark.parametrize(
    ("table", "message", "kept"),
    [
        (PLAIN + "gone.jpg,cat\n", r"labels\.csv, line 5: there is no image gone\.jpg", 3),
        ("gone,cat\na,cat\nb 1,sea lion\ncafé,zèbre", r"labels\.csv, line 1: there is no image gone", 3),
        (PLAIN.replace("a.jpg,cat\n", ""), r"labels\.csv: it has no label for the image a\.jpg", 2),
        (PLAIN.replace(",cat", ","), r"labels\.csv, line 2: it has no label", 2),
        (PLAIN.replace(",cat", ",cat,dog"), r"labels\.csv, line 2: it does not have the columns", 2),
    ],
)
def test_faults_name_their_line_and_obey_on_error(labelled, out, table, message, kept):
    with pytest.raises(packtool.PacktoolError, match=message):
        labelled(table)
    assert "1 skipped" in labelled(table, on_error="skip")
    assert len(named_labels(out)) == kept and named_labels(out).items() <= EXPECTED.items()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (PLAIN.replace("cat", '"cat'), "line 2: a quotation mark"),
        ("x,1\ny,2", "none of its rows"),
        ("a;1,5\nb 1;2\ncafé;3", "one number or two labels"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_refused(labelled, table, message):
    with pytest.raises(packtool.PacktoolError, match=message):
        labelled(table, on_error="skip")


def test_a_name_that_fits_two_files_is_a_fault(labelled):
    with pytest.raises(packtool.PacktoolError, match=r"line 1: 1\.png could be test/1\.png, train/1\.png"):
        labelled("1.png,cat\n2.png,dog", names=["train/1.png", "train/2.png", "test/1.png"])


def test_a_table_may_cover_the_training_split_alone(labelled, out):
    labelled("1.png,cat\n2.png,dog", names=["train/1.png", "train/2.png", "test/3.png"])
    assert (
        named_labels(out / "train") == {"1.png": "cat", "2.png": "dog"}
        and packtool.Dataset(out / "test").labels is None
    )


def test_numbers_name_the_training_packs_numbered_folders(labelled, tmp_path, out):
    for name in ("1", "10", "2"):
        put(tmp_path / "train" / name / "x.png", noise(0))
    convert("folder", tmp_path / "train", tmp_path / "like")
    labelled("a,10\nb 1,2\ncafé,1", like=tmp_path / "like")
    assert list(named_labels(out).values()) == ["10", "2", "1"]


@pytest.mark.parametrize("heading", ["id,image_id,label", ",img_no,label", "Unnamed: 0,id_code,label"])
def test_row_numbers_are_not_taken_for_numbered_files(labelled, out, heading):
    labelled(f"{heading}\n1,3,c\n2,1,a\n3,2,b", names=["1.png", "2.png", "3.png"])
    assert named_labels(out) == {"1.png": "a", "2.png": "b", "3.png": "c"}


@pytest.mark.parametrize(
    "table",
    [
        'id,labels\na,"[1, 0]"\nb 1,"[0, 0]"\ncafé,"[1, 1]"',
        "id,cat,dog,fold\na,True,False,0\nb 1,False,False,1\ncafé,True,True,0",
    ],
)
def test_multi_hot_values_are_a_vector(labelled, out, table):
    labelled(table)
    assert column(out, "label") == [[1, 0], [0, 0], [1, 1]]


def test_classes_reorder_a_multi_hot_vector(labelled, out):
    labelled("id,cat,dog\na,1,0\nb 1,0,0\ncafé,0,1", classes=["dog", "yak", "cat"])
    assert column(out, "label") == [[0, 0, 1], [0, 0, 0], [1, 0, 0]]


def test_train_csv_means_the_training_folder(labelled, out):
    labelled("1,cat\n2,dog", "train.csv", names=["train/1.png", "train/2.png", "test/1.png"])
    assert named_labels(out / "train") == {"1.png": "cat", "2.png": "dog"}


def test_tiny_imagenet(labelled, out):
    names = ["train/n01/images/a.png", "train/n02/images/b.png", "val/images/c.png", "test/images/d.png"]
    with pytest.raises(packtool.PacktoolError, match="--label-column"):
        labelled("c.png\tn02\t0\t5\t20\t30", "val.txt", names)
    labelled("c.png\tn02\t0\t5\t20\t30", "val.txt", names, label_column="2")
    assert column(out / "val", "label") == [1] and packtool.Dataset(out / "test").labels is None


def test_labels_like_a_multi_label_packs_are_lists_of_its_classes(labelled, tmp_path, out):
    labelled("a,1|x\nb 1,2\ncafé,1")
    labelled("a,2\nb 1,2\ncafé,1", like=out.rename(tmp_path / "train"))
    assert list(named_labels(out).values()) == [["2"], ["2"], ["1"]]
