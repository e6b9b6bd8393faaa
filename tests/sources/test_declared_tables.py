import json
import math

import numpy as np
import pytest

import packtool
from tests.making import cli, column, convert, encoded, left_out, named_labels, noise, put
from tests.sources.test_folder import tree
from tests.sources.test_imagenet import tar

RECORDS = [{"file_name": f"p {n}.png", "label": n % 2, "text": f"tile, number; {n}", "age": n + 0.5} for n in range(4)]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture
def flat(tmp_path):
    return tree(tmp_path / "s", *(record["file_name"] for record in RECORDS))


@pytest.mark.parametrize("way", ["found", "named", "csv", "list", "tar"])
def test_hugging_faces_metadata_gives_labels_and_fields(flat, tmp_path, out, way):
    if way == "csv":
        rows = [f'{each["file_name"]},{each["label"]},"{each["text"]}",{each["age"]}' for each in RECORDS]
        put(flat / "metadata.csv", "\n".join(["file_name,label,text,age", *rows]))
    elif way != "list":
        put(flat / "metadata.jsonl", lines(RECORDS))
    labels = {"named": flat / "metadata.jsonl", "list": put(tmp_path / "a.json", json.dumps(RECORDS, indent=1))}.get(
        way
    )
    if way == "tar":
        flat = put(tmp_path / "a.tar", tar({f"set/{file.name}": file.read_bytes() for file in flat.iterdir()}))
    assert convert("folder", flat, out, labels=labels) == ""
    for name in ("label", "text", "age"):
        assert column(out, name) == [record[name] for record in RECORDS]


def test_each_split_has_its_own_metadata_and_a_test_split_may_have_no_labels(tmp_path, out):
    source = tree(tmp_path / "s", "train/a.png", "train/b.png", "val/a.png", "test/a.png")
    put(
        source / "train/metadata.jsonl",
        lines([{"file_name": "a.png", "label": "dog|wolf"}, {"file_name": "b.png", "label": "cat"}]),
    )
    put(source / "val/metadata.jsonl", lines([{"label": "cat", "file_name": "a.png"}]))
    put(source / "test/metadata.jsonl", lines([{"file_name": "a.png", "label": None, "site": "007"}]))
    assert "test: 1 sample, no labels" in cli("convert", "folder", source, out).out
    assert named_labels(out / "train") == {"a.png": "dog|wolf", "b.png": "cat"}
    assert named_labels(out / "val") == {"a.png": "cat"} and column(out / "test", "site") == ["007"]


def test_metadata_outranks_class_folders_only_where_it_has_labels(tmp_path, out):
    source = tree(tmp_path / "s", "cat/a.png", "dog/b.png")

    def converted(*values, key="label"):
        put(
            source / "metadata.jsonl",
            lines(
                {"file_name": name, key: value} for name, value in zip(("cat/a.png", "dog/b.png"), values, strict=True)
            ),
        )
        convert("folder", source, out, overwrite=True)
        return list(named_labels(out).values())

    assert converted("x", "y") == ["x", "y"] and converted(1, 0) == ["1", "0"] and converted(0, 1) == ["cat", "dog"]
    assert converted(["x"], []) == [["x"], []]
    assert converted(7, 8, key="age") == ["cat", "dog"] and column(out, "age") == [7, 8]


def test_nested_values_are_named_and_a_bad_line_is_found(flat, out):
    put(flat / "metadata.jsonl", lines({**record, "objects": {"bbox": [[1, 2, 3, 4]]}} for record in RECORDS))
    assert "1 column of metadata.jsonl: objects" in convert("folder", flat, out)
    put(flat / "metadata.jsonl", lines(RECORDS)[:-9])
    with pytest.raises(packtool.PacktoolError, match=r"metadata\.jsonl, line 4: it is not JSON"):
        convert("folder", flat, out, overwrite=True)


@pytest.mark.parametrize("indent", [None, 1])
def test_json_may_map_names_to_labels(flat, tmp_path, out, indent):
    expected = {record["file_name"]: "ab"[record["label"]] for record in RECORDS}
    convert("folder", flat, out, labels=put(tmp_path / "a.json", json.dumps(expected, indent=indent)))
    assert named_labels(out) == expected


def test_roboflows_tables_are_joined_by_their_headings(tmp_path, out):
    source = tree(tmp_path / "s", "train/a.jpg", "train/b.jpg", "valid/a.jpg", "test/a.jpg")
    put(source / "train/_classes.csv", "filename, label, dark, light\na.jpg, 0, 1, 0\nb.jpg, 1, 0, 1\n")
    put(source / "valid/_classes.csv", "filename, light, dark, label\na.jpg, 0, 1, 0\n")
    put(source / "test/_classes.csv", "filename, light\na.jpg, 1\n")
    assert convert("folder", source, out) == ""
    classes = packtool.Dataset(out / "train").classes
    found = {
        split: [[classes[at] for at in np.flatnonzero(row)] for row in column(out / split, "label")]
        for split in ("train", "valid", "test")
    }
    assert classes == ["label", "dark", "light"]
    assert found == {"train": [["dark"], ["label", "light"]], "valid": [["dark"]], "test": [["light"]]}


def table(heading, cells):
    return "\n".join([heading, *(f"p {n}.png,{cell}" for n, cell in enumerate(cells))]).strip()


def test_the_label_column_and_its_rival_are_both_named(flat, tmp_path, out):
    labels = put(tmp_path / "a.csv", table("id,diagnosis,target,age", ["nevus,0,30", "melanoma,1,41"] * 2))
    printed = cli("convert", "folder", flat, out, "--labels", labels).out
    assert "the column target of a.csv" in printed and "diagnosis, age, from a.csv" in printed
    assert "If diagnosis holds the labels" in printed and "--label-column" in printed
    assert convert("folder", flat, out, labels=labels, label_column="diagnosis", overwrite=True) == ""
    assert left_out(out) == {} and column(out, "target") == [0, 1, 0, 1]


@pytest.mark.parametrize(("heading", "field"), [("image,caption", "caption"), ("image,about", "about"), ("", "text")])
def test_captions_are_a_field_and_not_classes(flat, tmp_path, out, heading, field):
    captions = ["A dog runs", "Two cats; both asleep", "A red, fast car", "Rain on a window"]
    labels = put(tmp_path / "a.csv", table(heading, [f'"{each}"' for each in captions]) + "\np 0.png,The dog is brown")
    assert "holds captions" in convert("folder", flat, out, labels=labels)
    assert (
        column(out, field) == ["A dog runs\nThe dog is brown", *captions[1:]] and packtool.Dataset(out).labels is None
    )
    convert("folder", flat, out, labels=labels, label_column="2", overwrite=True)
    assert "A dog runs" in packtool.Dataset(out).classes


TAGS = ["sunny field", "sunny field river", "foggy", "foggy field", "sunny river", "sunny field road", "foggy road"]


def test_tags_with_spaces_are_cut_or_asked_about(tmp_path, out):
    source = tree(tmp_path / "s", *(f"p {n}.png" for n in range(len(TAGS))))
    convert("folder", source, out, labels=put(tmp_path / "a.csv", table("image_name,tags", TAGS)))
    assert list(named_labels(out).values()) == [tags.split() for tags in TAGS]
    with pytest.raises(
        packtool.PacktoolError, match=r"line \d: foggy field may be one class or several.*--label-separator"
    ):
        convert("folder", source, out, labels=put(tmp_path / "a.csv", table("id,label", TAGS)), overwrite=True)


def test_names_that_share_their_words_stay_whole(flat, tmp_path, out):
    cards = ["ace of clubs", "ace of hearts", "two of clubs", "two of hearts"]
    convert("folder", flat, out, labels=put(tmp_path / "a.csv", table("id,labels", cards)))
    assert list(named_labels(out).values()) == cards


@pytest.mark.parametrize("missing", ["nan", 0, -1])
@pytest.mark.parametrize("cells", [["1.0,,0.0", ",-1.0,", "0,1,1", ",,"], ["1,,", ",1,", ",,1", "0,,"]])
def test_blank_cells_of_a_vector_need_a_value(flat, tmp_path, out, cells, missing):
    options = {"labels": put(tmp_path / "a.csv", table("Path,Spot,Ring,Line", cells)), "label_column": "Spot,Ring,Line"}
    with pytest.raises(packtool.PacktoolError, match=r"line 2: .*--missing-label"):
        convert("folder", flat, out, **options)
    convert("folder", flat, out, missing_label=missing, **options)
    expected = [[float(cell or missing) for cell in row.split(",")] for row in cells]
    assert np.array_equal(column(out, "label"), expected, equal_nan=math.isnan(float(missing)))
    assert cli("verify", out, "--source", flat, "--labels", options["labels"]).status == 0


@pytest.mark.parametrize("written", ["/home/ann/set/{}.png", "C:\\\\set\\\\{}.png", "{}.jpg", "old/{}.JPEG"])
def test_a_foreign_path_or_extension_matches_the_one_image_that_fits(tmp_path, out, written):
    source = tree(tmp_path / "s", "x/a.png", "y/b.png")
    labels = put(tmp_path / "a.csv", f"{written.format('a')},cat\n{written.format('b')},dog")
    assert "another folder or extension for 2 images" in convert("folder", source, out, labels=labels)
    assert named_labels(out) == {"x/a.png": "cat", "y/b.png": "dog"}


@pytest.mark.parametrize(
    "rows", ["x/b.png,cat\nx/a.png,cat", "p/b.png,cat\nq/b.png,dog\nx/a.png,cat", "b.jpg,cat\nb.png,dog\nx/a.png,cat"]
)
def test_a_missing_image_is_never_replaced_by_its_namesake(tmp_path, out, rows):
    source = tree(tmp_path / "s", "x/a.png", "y/b.png")
    with pytest.raises(packtool.PacktoolError, match="line 1: there is no image"):
        convert("folder", source, out, labels=put(tmp_path / "a.csv", rows))


@pytest.mark.slow
def test_a_table_is_decoded_alike_however_late_its_first_accent_comes(tmp_path, out):
    source = put(tmp_path / "s/a.png", encoded(noise(0))).parent
    labels = put(tmp_path / "a.csv", ("file,label\n" + "\n" * 2_000_000 + "a.png,zèbre\n").encode("cp1252"))
    convert("folder", source, out, labels=labels)
    assert named_labels(out) == {"a.png": "zèbre"}


def test_a_mistyped_value_does_not_turn_a_vector_into_class_names(flat, tmp_path, out):
    labels = put(tmp_path / "a.csv", table("file,cat,dog", ["1,0", "0,1", "1,l", "0,0"]))
    with pytest.raises(packtool.PacktoolError, match="line 4: its value l is not a number"):
        convert("folder", flat, out, labels=labels, label_column="cat,dog")


@pytest.mark.parametrize(
    "text", ["sep=,\nfilename,a,b\nx.png,0,1", "filename,a,b,\nx.png,0,1,", "filename,a,b,note\nx.png,0,1,seen"]
)
def test_roboflows_table_may_have_been_through_a_spreadsheet(tmp_path, out, text):
    put(tree(tmp_path / "s", "x.png") / "_classes.csv", text)
    convert("folder", tmp_path / "s", out)
    assert column(out, "label") == [[0, 1]] and packtool.Dataset(out).classes == ["a", "b"]


def test_fields_keep_their_values(tmp_path, out):
    source = tree(tmp_path / "s", "a.png", "b.png")
    records = [
        {"file_name": "a.png", "words": ["to", "be", "to"], "price": "12.50", "id": 10**17 + 1, "ner": [1, 1]},
        {"file_name": "b.png", "words": [], "price": "1E5", "id": None, "ner": []},
    ]
    put(source / "metadata.jsonl", lines(records))
    convert("folder", source, out)
    assert [column(out, name) for name in ("words", "price", "id", "ner")] == [
        ["to\nbe\nto", ""], ["12.50", "1E5"], [str(10**17 + 1), ""], [[1, 1], []],
    ]  # fmt: skip


@pytest.mark.parametrize(
    "text", ["file_name,category\ncat/a.png,in\ndog/b.png,out\ndog/gone.png,out", "original_file_name,label\nx,1"]
)
def test_metadata_that_is_not_about_labels_leaves_the_class_folders_alone(tmp_path, out, text):
    put(tree(tmp_path / "s", "cat/a.png", "dog/b.png") / "metadata.csv", text)
    assert "metadata.csv" in cli("convert", "folder", tmp_path / "s", out).out
    assert list(named_labels(out).values()) == ["cat", "dog"]


@pytest.mark.parametrize(
    ("heading", "names"),
    [
        ("labels", ["oak", "red oak", "white oak", "black oak"]),
        ("label", ["Apple", "Apple Red", "Apple Gold", "Pear", "Pear Red", "Pear Gold"]),
        ("description", ["a clean weld", "a cracked weld"] * 3),
    ],
)
def test_class_names_of_several_words_stay_classes(tmp_path, out, heading, names):
    source = tree(tmp_path / "s", *(f"p {n}.png" for n in range(len(names))))
    convert("folder", source, out, labels=put(tmp_path / "a.csv", table(f"id,{heading}", names)))
    assert list(named_labels(out).values()) == names


def test_one_column_of_numbers_takes_a_missing_label_and_codes_are_a_doubt(flat, tmp_path, out):
    labels = put(tmp_path / "a.csv", table("id,label", ["0012", "", "12", "3"]))
    assert "0012 would be the number 12" in convert(
        "folder", flat, out, labels=labels, missing_label=-1, on_doubt="note"
    )
    assert column(out, "label") == [12, -1, 12, 3]
