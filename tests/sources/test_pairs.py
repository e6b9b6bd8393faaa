"""Several images to a sample. Each pack's pixels are compared with those that Pillow reads from the files."""

import io
import json

import numpy as np
import pytest
from PIL import Image

import packtool
from tests.making import cli, column, encoded, is_sound, left_out, noise, put, scene
from tests.sources.layouts import boxed, choices_in, images, outcome, packs_in, written
from tests.sources.making import tar, write_parquet, zipped

KEYS = ("001", "002", "003")


def picture(role, seed, scale=1):
    """The roles of one seed show the same scene, and differ in their pixels."""
    if role == "depth":
        return (scene(seed, 48, 64)[..., 0].astype(np.uint16) * 37) * (boxed(0, 1) > 0)
    whole = scene(seed, 48, 64)
    return {"image": whole[::scale, ::scale] // 2, "target": whole}.get(role, 255 - whole)


def drawn(*layouts, scale=1, keys=KEYS):
    """Each layout has a pattern for each role. Gives the files, and the samples as the paths of their roles."""
    files, samples = {}, []
    for layout in layouts:
        for key in keys:
            samples.append({role: pattern.format(key) for role, pattern in layout.items()})
            for role, path in samples[-1].items():
                kind = {"jpg": "JPEG", "bmp": "BMP", "tif": "TIFF", "pgm": "PPM"}.get(path[-3:], "PNG")
                files[path] = encoded(picture(role, len(samples), scale), kind)
    return files, samples


def pair(image, target, **more):
    return {"image": image, "target": target, **more}


def rgbd(image, depth, **more):
    return {"image": image, "depth": depth, **more}


def stored(pack, roles):
    """Each sample's images, as H x W x C or H x W."""
    reader = packtool.Reader(pack, 1, fields=list(roles), shuffle=False, crop=None, dtype="uint8")
    return [[np.moveaxis(np.asarray(each[0]), 0, -1).squeeze() for each in batch] for batch in reader]


def assert_holds(out, files, samples):
    wanted = [[np.asarray(Image.open(io.BytesIO(files[path]))) for path in sample.values()] for sample in samples]
    found = [sample for pack in packs_in(out).values() for sample in stored(pack, samples[0])]
    assert len(found) == len(wanted)
    for own in wanted:
        assert any(all(map(np.array_equal, own, each)) for each in found)


def counts(out):
    return outcome(out).replace(" unlabelled", "")


def run(*arguments):
    done = cli("convert", *arguments)
    assert done.status == 0, done.err
    return done.out


def div2k(split, folder="LR_bicubic/X4", ending="x4"):
    return pair(f"DIV2K_{split}_{folder}/{{}}{ending}.png", f"DIV2K_{split}_HR/{{}}.png")


# The layouts of a source, the scale of its pairs, and its packs.
LAYOUTS = {
    "HR and LR": ([pair("LR/{}x4.png", "HR/{}.png")], 4, "3"),
    "DIV2K": ([div2k("train"), div2k("valid")], 4, "train 3, valid 3"),
    "a scale in a folder's name": ([pair("LRbicx2/baby{}.png", "GTmod12/baby{}.png")], 2, "3"),
    "splits above": (
        [pair(f"{s}/input/{{}}.jpg", f"{s}/GT/{{}}.png") for s in ("train", "test")],
        1,
        "train 3, test 3",
    ),
    "splits below": ([pair(f"lq/{s}/{{}}.png", f"gt/{s}/{{}}.png") for s in ("train", "val")], 1, "train 3, val 3"),
    "splits in the names": (
        [pair(f"{s}_blur/000/{{}}.png", f"{s}_sharp/000/{{}}.png") for s in ("train", "val")],
        1,
        "train 3, val 3",
    ),
    "val inside train": (
        [pair(f"{s}/hazy/{{}}.png", f"{s}/clear/{{}}.png") for s in ("train", "train/val", "test")],
        1,
        "train 3, test 3, val 3",
    ),
    "LOL": ([pair(f"{s}/low/{{}}.png", f"{s}/high/{{}}.png") for s in ("our485", "eval15")], 1, "train 3, eval 3"),
    "a folder whose name says nothing": ([pair("Low/low{}.png", "Normal/normal{}.png")], 1, "3"),
    "scenes, and a further role": (
        [
            pair(f"{s}/blur/{{}}.png", f"{s}/sharp/{{}}.png", blur_gamma=f"{s}/blur_gamma/{{}}.png")
            for s in ("train/GOPR01", "train/GOPR02", "test/GOPR03")
        ],
        1,
        "train 6, test 3",
    ),
    "endings in two folders": ([pair("hazy/{}_hazy.png", "GT/{}_GT.png")], 1, "3"),
    "RealSR": ([pair("Canon/Train/4/Canon_{}_LR4.png", "Canon/Train/4/Canon_{}_HR.png")], 1, "3"),
    "RESIDE": ([pair("hazy/{}_0.8_0.2.jpg", "gt/{}.png")], 1, "3"),
    "rain": ([pair("rain/rain-{}.png", "norain/norain-{}.png")], 1, "3"),
    "words of pairs in the scenes' names": ([pair("LR/high_rise_{}.png", "HR/high_rise_{}.png")], 2, "3"),
    "several sets": ([pair(f"{s}_LR/{{}}.png", f"{s}_HR/{{}}.png") for s in ("Set5", "Set14")], 2, "6"),
    "source and target": ([pair("source/{}.png", "target/{}.png")], 1, "3"),
    "A and B": ([pair(f"A/{s}/{{}}.png", f"B/{s}/{{}}.png") for s in ("train", "val")], 1, "train 3, val 3"),
    "pix2pixHD": ([pair(f"{s}_A/{{}}.png", f"{s}_B/{{}}.png") for s in ("train", "test")], 1, "train 3, test 3"),
    "suffixes": ([pair("img_{}_SRF_4_LR.png", "img_{}_SRF_4_HR.png")], 4, "3"),
    "the suffixes A and B": ([pair("{}_A.png", "{}_B.png")], 1, "3"),
    "one suffix": ([pair("{}_noisy.png", "{}.png")], 1, "3"),
    "SIDD": ([pair(f"{s}/NOISY_SRGB_{{}}.PNG", f"{s}/GT_SRGB_{{}}.PNG") for s in ("0001_S6", "0002_S6")], 1, "6"),
    "rgb and depth": ([rgbd("rgb/{}.jpg", "depth/{}.png")], 1, "3"),
    "7-Scenes": (
        [rgbd(f"{s}/frame-{{}}.color.png", f"{s}/frame-{{}}.depth.png") for s in ("seq-01", "seq-02")],
        1,
        "6",
    ),
    "NYU": ([rgbd(f"{s}/rgb_{{}}.jpg", f"{s}/sync_depth_{{}}.png") for s in ("kitchen", "office")], 1, "6"),
    "Replica": ([rgbd("results/frame{}.jpg", "results/depth{}.png")], 1, "3"),
    "KITTI": ([rgbd("image/d_image_{}_image_02.png", "groundtruth_depth/d_groundtruth_depth_{}_image_02.png")], 1, "3"),
    "stereo": ([rgbd("left/{}.png", "disparity/{}.pgm", right="right/{}.png")], 1, "3"),
    "a further suffix": ([rgbd("{}_rgb.png", "{}_depth.tif", normal="{}_normal.png")], 1, "3"),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_usual_layout_needs_no_flag(tmp_path, out, name):
    layouts, scale, wanted = LAYOUTS[name]
    files, samples = drawn(*layouts, scale=scale)
    assert "The kind of source is pairs" in run(written(tmp_path / "s", files), out)
    assert counts(out) == wanted
    assert_holds(out, files, samples)


def test_a_large_set_is_recognised_by_some_of_its_pairs(tmp_path, out, monkeypatch):
    monkeypatch.setattr("packtool.sources.formats.pairs.recognise._COMPARED_NAMES", 20)
    files, _ = drawn(div2k("train"), scale=4, keys=[f"{number:04}" for number in range(40)])
    run(written(tmp_path / "s", files), out)
    assert counts(out) == "40"


def test_folders_of_scenes_are_named_in_the_summary(tmp_path, out):
    files, _ = drawn(*(rgbd(f"{name}/rgb/{{}}.png", f"{name}/depth/{{}}.png") for name in ("cup", "mug")))
    assert "cup, mug are taken as scenes" in run(written(tmp_path / "s", files), out)


def test_no_held_out_image_is_in_training(tmp_path, out):
    folders = ("Train_Data/train", "Train_Data/val", "test/train_01", "benchmark")
    files, _ = drawn(*(pair(f"{each}/LR/{{}}.png", f"{each}/HR/{{}}.png") for each in folders))
    run(written(tmp_path / "s", files), out)
    assert counts(out) == "train 3, other 3, test 3, val 3"
    assert np.array_equal(stored(out / "train", ["target"])[0][0], picture("target", 1))


@pytest.mark.parametrize("listed", ["002.png", "HR/002.png", "LR/002x2.png"])
def test_a_list_may_hold_out_a_pair_by_either_of_its_files(tmp_path, out, listed):
    files, _ = drawn(pair("LR/{}x2.png", "HR/{}.png"), scale=2)
    run(written(tmp_path / "s", files | {"val.txt": listed}), out)
    assert counts(out) == "train 2, val 1" and column(out / "val", "name") == ["LR/002x2.png"]


@pytest.mark.parametrize("packed", [zipped, tar])
@pytest.mark.parametrize("kind", [["pairs"], []])
@pytest.mark.parametrize("layout", [div2k("train"), pair("{}_LR.png", "{}_HR.png")])
def test_an_archive_is_read_in_place(tmp_path, out, packed, kind, layout):
    files, samples = drawn(layout, scale=4)
    run(*kind, put(tmp_path / ("s.zip" if packed is zipped else "s.tar"), packed(files)), out)
    assert_holds(out, files, samples)


@pytest.mark.parametrize(
    ("layout", "role"),
    [
        (pair("wee/{}.png", "big/{}.png"), {"target": "big", "image": "wee"}),
        (pair("{}_p.png", "{}_q.png"), ["image=*_p.png", "target=*_q.png"]),
        (div2k("train"), ["image=LR", "target=HR"]),
        ({"image": "HR/{}.png", "small": "LR/{}.png"}, {"image": "HR", "small": "LR"}),
        (rgbd("{}.png", "{}_d.png"), {"image": "*.png", "depth": "*_d.png"}),
        (
            rgbd("s/{}/im0.png", "s/{}/disp0.png", right="s/{}/im1.png"),
            ["image=im0.png", "depth=disp0.png", "right=im1.png"],
        ),
    ],
)
def test_roles_may_be_stated(tmp_path, out, layout, role):
    files, samples = drawn(layout)
    packtool.convert(source := written(tmp_path / "s", files), out, role=role, quiet=True)
    assert_holds(out, files, samples)
    assert is_sound(out, source)


@pytest.mark.parametrize(
    ("roles", "cause"),
    [
        (["LR"], "a name and where"),
        (["small=LR", "large=HR"], "for image and at least one more"),
        (["image=LR", "label=HR"], "can't call a role 'label'"),
        (["image=LR", "target=sharp"], "names none of the images"),
        (["image=LR", "target=LR"], "another role names too"),
    ],
)
def test_a_wrong_role_is_a_wrong_call(tmp_path, out, roles, cause):
    source = written(tmp_path / "s", drawn(pair("LR/{}.png", "HR/{}.png"))[0])
    status, _, error = cli("convert", "pairs", source, out, *(f"--role={each}" for each in roles))
    assert status == 2 and cause in error


def test_an_append_reads_the_source_by_the_recorded_roles(tmp_path, out):
    layout = pair("wee/{}.png", "big/{}.png")
    source = written(tmp_path / "s", drawn(layout)[0])
    run("pairs", source, out, "--role", "image=wee", "--role", "target=big")
    files, samples = drawn(layout, keys=(*KEYS, "004"))
    run(written(source, files), out, "--append")
    assert_holds(out, files, samples)


@pytest.mark.parametrize("lost", ["LR/002.png", "HR/002.png"])
def test_a_file_without_its_partner_is_a_bad_sample(tmp_path, out, lost):
    files, samples = drawn(pair("LR/{}.png", "HR/{}.png"))
    source = written(tmp_path / "s", {path: data for path, data in files.items() if path != lost})
    status, _, error = cli("convert", source, out)
    assert status == 1 and "002.png" in error and "no partner" in error
    run(source, out, "--on-error", "skip")
    assert_holds(out, files, samples[::2])


def test_files_are_never_paired_by_their_order_or_across_scenes(tmp_path, out):
    status, _, error = cli("convert", "pairs", written(tmp_path / "a", images("LR/{1,2}.png", "HR/{3,4}.png")), out)
    assert status == 1 and "don't show which belong together" in error
    files = images("one/LR/{1,2}.png", "one/HR/1.png", "two/LR/3.png", "two/HR/{2,3}.png")
    run("pairs", written(tmp_path / "b", files), out, "--on-error", "skip")
    assert column(out, "name") == ["one/LR/1.png", "two/LR/3.png"]


def test_two_files_that_would_take_one_partner_stop(tmp_path, out):
    files, _ = drawn(pair("LR/{}.png", "HR/{}.png"))
    source = written(tmp_path / "s", files | {"LR/002.bmp": encoded(picture("image", 2), "BMP")})
    status, _, error = cli("convert", source, out, "--on-error", "skip")
    assert status == 1 and "LR/002.bmp and LR/002.png" in error
    run(source, out, *choices_in(error)[0])
    assert counts(out) == "3"


@pytest.mark.parametrize(
    "layouts_of",
    [
        lambda scale: [div2k(split, f"LR_bicubic/X{scale}", f"x{scale}") for split in ("train", "valid")],
        lambda scale: [pair(f"LR/{{}}x{scale}.png", "HR/{}.png")],
        lambda scale: [
            pair(f"image_SRF_{scale}/{{}}_SRF_{scale}_LR.png", f"image_SRF_{scale}/{{}}_SRF_{scale}_HR.png")
        ],
        lambda scale: [div2k("train", {2: "LR_bicubic", 4: "LR_unknown"}[scale], "")],
    ],
)
def test_several_scales_stop_with_the_flags_for_each(tmp_path, layouts_of):
    sets = [drawn(*layouts_of(scale), scale=scale) for scale in (2, 4)]
    source = written(tmp_path / "s", sets[0][0] | sets[1][0])
    status, _, error = cli("convert", source, tmp_path / "none")
    assert status == 1
    for number, (flags, (files, samples)) in enumerate(zip(choices_in(error), sets, strict=True)):
        run(source, tmp_path / str(number), *flags)
        assert_holds(tmp_path / str(number), files, samples)


def test_masks_beside_pairs_stop(tmp_path, out):
    files, samples = drawn(rgbd("rgb/{}.png", "depth/{}.png"))
    source = written(tmp_path / "s", files | {f"labels/{key}.png": boxed(1) for key in KEYS})
    status, _, error = cli("convert", "pairs", source, out)
    assert status == 1 and "named as masks" in error
    run("pairs", source, out, *choices_in(error)[0])
    assert_holds(out, files, samples)
    assert left_out(out) == {"images that no --role names": 3}


def _npy(values):
    np.save(buffer := io.BytesIO(), values)
    return buffer.getvalue()


DEPTH_FILES = {
    "npy": _npy,
    "big.npy": lambda values: _npy(values[None].astype(">f8")),
    "tif": lambda values: encoded(values, "TIFF"),
    "pfm": lambda values: encoded(values, "PPM"),
    "big.pfm": lambda values: b"Pf\n64 48\n1.0\n" + values[::-1].astype(">f4").tobytes(),
}


@pytest.mark.parametrize("ending", DEPTH_FILES)
def test_depth_in_floats_keeps_its_values(tmp_path, out, ending):
    depths = [picture("depth", seed).astype(np.float32) / 1000 for seed in range(3)]
    files = {f"rgb/{at}.png": picture("image", at) for at in range(3)}
    files |= {f"depth/{at}.{ending[-3:]}": DEPTH_FILES[ending](values) for at, values in enumerate(depths)}
    run(source := written(tmp_path / "s", files), out)
    assert np.array_equal([depth for (depth,) in stored(out, ["depth"])], depths) and is_sound(out, source)


@pytest.mark.parametrize("ending", ["npy", "pfm"])
def test_a_depth_file_that_is_cut_off_is_a_bad_sample(tmp_path, out, ending):
    data = DEPTH_FILES[ending](np.ones((48, 64), np.float32))
    source = written(
        tmp_path / "s", images("rgb/{1,2}.png") | {f"depth/1.{ending}": data, f"depth/2.{ending}": data[:-9]}
    )
    status, _, error = cli("convert", source, out)
    assert status == 1 and f"depth/2.{ending}" in error and "cut off" in error


@pytest.mark.parametrize("beside", ["source", "target"])
def test_captions_may_lie_beside_either_file(tmp_path, out, beside):
    files, _ = drawn(pair("source/{}.png", "target/{}.png"))
    run(written(tmp_path / "s", files | {f"{beside}/{key}.txt": f"a view of {key}" for key in KEYS}), out)
    assert column(out, "text") == [f"a view of {key}" for key in KEYS]


def _rows(heading, row, keys=KEYS):
    return heading + "".join(row.replace("#", key) + "\n" for key in keys)


TABLES = {
    "pairs.csv": _rows("input,target,prompt\n", "p/#.png,q/#.png,#"),
    "list.csv": _rows("prompt;Target file;LQ path\n", "#;C:\\data\\q\\#.png;C:\\data\\p\\#.png"),
    "prompt.json": _rows("", '{"source": "p/#.png", "target": "q/#.png", "prompt": "#"}'),
    "metadata.jsonl": _rows("", '{"file_name": "q/#.png", "conditioning_file_name": "p/#.png", "prompt": "#"}'),
    "all.json": [{"prompt": key, "edited_image": f"q/{key}.png", "original_image": f"p/{key}.png"} for key in KEYS],
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_lists_the_pairs_and_its_other_columns_are_fields(tmp_path, out, name):
    files, samples = drawn(pair("p/{}.png", "q/{}.png"))
    run(source := written(tmp_path / "s", files | {name: TABLES[name]}), out)
    assert_holds(out, files, samples)
    assert column(out, "prompt") == list(KEYS) and is_sound(out, source)


def test_a_table_outranks_the_files_names_and_gives_labels_and_splits(tmp_path, out):
    files, _ = drawn(pair("LR/{}.png", "HR/{}.png"))
    table = "lr,hr,label,split\n001.png,002.png,elm,train\n002.png,003.png,oak,train\n003.png,001.png,oak,val\n"
    run(written(tmp_path / "s", files | {"t.csv": table}), out)
    assert outcome(out) == "train 2, val 1: elm oak"
    assert_holds(out, files, [pair(f"LR/00{one}.png", f"HR/00{other}.png") for one, other in ("12", "23", "31")])


def test_a_table_for_each_split_needs_no_headings(tmp_path, out):
    files, samples = drawn(rgbd("data/room/{}_colors.png", "data/room/{}_depth.png"))
    row = "data/room/#_colors.png,data/room/#_depth.png"
    tables = {"data/nyu_train.csv": _rows("", row, KEYS[:2]), "data/nyu_test.csv": _rows("", row, KEYS[2:])}
    run(written(tmp_path / "s", files | tables), out)
    assert counts(out) == "train 2, test 1"
    assert_holds(out, files, samples)


def test_a_table_beside_that_of_a_held_out_split_is_for_training(tmp_path, out):
    files, _ = drawn(pair("LR/{}.png", "HR/{}.png"))
    tables = {
        name: _rows("", "LR/#.png HR/#.png", keys) for name, keys in (("pairs.txt", KEYS[1:]), ("val.txt", KEYS[:1]))
    }
    run(source := written(tmp_path / "s", files | tables), out)
    assert counts(out) == "train 2, val 1"
    put(source / "pairs.txt", _rows("", "LR/#.png HR/#.png"))
    assert "001.png is in the splits" in cli("convert", source, tmp_path / "leaky").err


def test_a_broken_table_of_pairs_is_not_passed_over(tmp_path, out):
    table = _rows("", '{"lr": "LR/#.png", "hr": "HR/#.png",}')
    source = written(tmp_path / "s", drawn(pair("LR/{}.png", "HR/{}.png"))[0] | {"pairs.jsonl": table})
    status, _, error = cli("convert", source, out)
    assert status == 1 and "pairs.jsonl, line 1" in error


def test_frames_are_paired_by_their_list_of_times(tmp_path, out):
    files, samples = drawn(rgbd("rgb/1305.{}1.png", "depth/1305.{}7.png"))
    table = _rows("", "1305.#1 rgb/1305.#1.png 1305.#7 depth/1305.#7.png")
    run(written(tmp_path / "s", files | {"associate.txt": table}), out)
    assert_holds(out, files, samples)


def test_columns_whose_names_say_nothing_stop(tmp_path, out):
    files, samples = drawn(rgbd("room/{}.jpg", "room/{}.png"))
    source = written(tmp_path / "s", files | {"all.csv": _rows("", "room/#.jpg,room/#.png")})
    status, _, error = cli("convert", "pairs", source, out)
    assert status == 1 and choices_in(error)[2] == ["--role", "image=1", "--role", "depth=2"]
    run(source, out, *choices_in(error)[2])
    assert_holds(out, files, samples)


def test_one_picture_may_have_several_edits(tmp_path, out):
    files, samples = drawn(pair("p/001.png", "q/{}.png"))
    run(written(tmp_path / "s", files | {"t.csv": _rows("input,edited,prompt\n", "p/001.png,q/#.png,make it #")}), out)
    assert_holds(out, files, samples)
    assert column(out, "prompt") == [f"make it {key}" for key in KEYS]


def test_a_row_without_one_of_its_files_is_a_bad_sample(tmp_path, out):
    files, samples = drawn(pair("p/{}.png", "q/{}.png"))
    source = written(tmp_path / "s", files | {"pairs.csv": TABLES["pairs.csv"]})
    (source / "q/002.png").unlink()
    status, _, error = cli("convert", source, out)
    assert status == 1 and "line 3: there is no image q/002.png" in error
    run(source, out, "--on-error", "skip")
    assert_holds(out, files, samples[::2])


@pytest.mark.parametrize("named", ["#.png", "HR/#.png"])
def test_a_table_may_speak_of_one_file_of_each_pair(tmp_path, out, named):
    files, samples = drawn(pair("LR/{}.png", "HR/{}.png"))
    run(written(tmp_path / "s", files | {"about.csv": _rows("file,iso\n", f"{named},1#")}), out)
    assert_holds(out, files, samples)
    assert column(out, "iso") == [1001, 1002, 1003]


@pytest.mark.parametrize("kind", [[], ["pairs"], ["parquet"]])
def test_parquet_may_have_several_columns_of_images(tmp_path, out, kind):
    files, samples = drawn(pair("p{}.png", "q{}.png"))
    columns = {
        heading: [{"bytes": files[each[role]], "path": None} for each in samples]
        for heading, role in (("edited_image", "target"), ("input_image", "image"))
    }
    run(*kind, source := write_parquet(tmp_path / "a.parquet", {**columns, "edit_prompt": list(KEYS)}), out)
    assert_holds(out, files, samples)
    assert column(out, "edit_prompt") == list(KEYS) and is_sound(out, source)


def test_columns_of_images_may_be_stated(tmp_path, out):
    files, samples = drawn(pair("p{}.png", "q{}.png"))
    source = write_parquet(tmp_path / "a.parquet", {side: [files[f"{side}{key}.png"] for key in KEYS] for side in "pq"})
    status, _, error = cli("convert", "pairs", source, out)
    assert status == 1
    run("pairs", source, out, *choices_in(error)[0])
    assert_holds(out, files, samples)
    assert is_sound(out, source)


@pytest.mark.parametrize("kind", [[], ["pairs"]])
@pytest.mark.parametrize("layout", [pair("{}.lr.png", "{}.hr.png"), rgbd("{}.jpg", "{}.depth.png")])
def test_a_webdataset_sample_may_have_several_images(tmp_path, out, kind, layout):
    files, samples = drawn(layout)
    members = sorted((files | {f"{key}.txt": f"a view of {key}" for key in KEYS}).items())
    run(*kind, put(tmp_path / "train-0.tar", tar(members)), out)
    assert_holds(out, files, samples)
    assert column(out, "text") == [f"a view of {key}" for key in KEYS]


def test_a_webdataset_sample_without_one_of_its_images_is_bad(tmp_path, out):
    files, samples = drawn(rgbd("{}.rgb.png", "{}.depth.png"))
    source = put(tmp_path / "a.tar", tar({path: data for path, data in files.items() if path != "002.rgb.png"}))
    assert "it has no rgb.png" in cli("convert", source, out).err
    run(source, out, "--on-error", "skip")
    assert_holds(out, files, samples[::2])


def halves(seed):
    return [scene(seed, 32, 32), scene(seed + 100, 32, 32)]


def side_by_side(count=4):
    return {
        f"{split}/{at}.png": np.hstack(halves(at + first))
        for split, first in (("train", 0), ("val", 9))
        for at in range(count)
    }


def test_files_with_a_seam_are_halved(tmp_path, out):
    source = written(tmp_path / "s", side_by_side())
    assert "side by side" in run(source, out)
    assert counts(out) == "train 4, val 4" and is_sound(out / "val", source)
    assert np.array_equal(stored(out / "train", ["image", "target"]), [halves(at) for at in range(4)])
    run(written(source, side_by_side(5)), out, "--append")
    assert np.array_equal(stored(out / "val", ["image", "target"])[4], halves(13))


def test_sketches_beside_photographs_need_no_seam(tmp_path, out):
    wholes = [np.full((32 - seed, 64, 3), 255, np.uint8) for seed in range(4)]
    for seed, whole in enumerate(wholes):
        whole[8:24, 8:24], whole[8:24, 40:56:15] = scene(seed, 16, 16), 0
    run(written(tmp_path / "s", {f"train/{at}.png": whole for at, whole in enumerate(wholes)}), out)
    for found, whole in zip(stored(out, ["image", "target"]), wholes, strict=True):
        assert np.array_equal(np.hstack(found), whole)


def test_the_halves_may_be_swapped(tmp_path, out):
    source = written(tmp_path / "s", {"1.jpg": (data := encoded(noise(0, 20, 50), "JPEG"))})
    run("pairs", source, out, "--side-by-side", "--role", "image=right", "--role", "target=left")
    assert np.array_equal(stored(out, ["target", "image"])[0], np.hsplit(np.asarray(Image.open(io.BytesIO(data))), 2))


def test_halves_keep_their_alpha_for_the_background(tmp_path, out):
    source = written(tmp_path / "s", {"1.png": np.dstack([noise(0, 8, 16), np.zeros((8, 16), np.uint8)])})
    run(source, out, "--side-by-side", "--background", "white")
    assert np.min(stored(out, ["image", "target"])) == 255


def test_an_odd_width_has_no_halves(tmp_path, out):
    source = written(tmp_path / "s", {"1.png": noise(0, 8, 16), "2.png": noise(1, 8, 17)})
    status, _, error = cli("convert", source, out, "--side-by-side")
    assert status == 1 and "2.png" in error and "17 pixels wide" in error


def test_wide_photographs_are_no_pairs(tmp_path, out):
    source = written(tmp_path / "s", {f"train/{at}.png": scene(at, 64, 128) for at in range(8)})
    assert "The kind of source is folder" in run(source, out)


def test_a_seam_in_too_few_files_stops(tmp_path):
    source = written(tmp_path / "s", side_by_side(1))
    status, _, error = cli("convert", source, tmp_path / "none")
    assert status == 1
    for flags, width in zip(choices_in(error), (32, 64), strict=True):
        run(source, tmp_path / str(width), *flags)
        assert stored(tmp_path / str(width) / "val", ["image"])[0][0].shape == (32, width, 3)


def test_two_domains_become_a_pack_each(tmp_path, out):
    files = images("trainA/horse{1,2,3}.png", "trainB/zebra{1,2}.png", "testA/horse4.png", "testB/zebra3.png")
    run(source := written(tmp_path / "s", files), out, "--normalize", "measured")
    assert outcome(out) == "trainA 3 unlabelled, trainB 2 unlabelled, testA 1 unlabelled, testB 1 unlabelled"
    mean = np.mean([noise(seed, 48, 64) for seed in range(3)], axis=(0, 1, 2)) / 255
    assert np.allclose(json.loads(cli("inspect", out / "testB", "--json").out)["recipe"]["mean"], mean, atol=1e-3)
    assert is_sound(out / "testB", source)
    assert "convert unpaired" in cli("convert", "pairs", source, tmp_path / "pairs").err


def test_domains_with_the_same_names_are_pairs_only_if_the_user_says_so(tmp_path, out):
    files, samples = drawn(*(pair(f"{split}A/{{}}.png", f"{split}B/{{}}.png") for split in ("train", "test")))
    source = written(tmp_path / "s", files)
    assert "still taken as unpaired" in run(source, tmp_path / "apart")
    assert counts(tmp_path / "apart") == "trainA 3, trainB 3, testA 3, testB 3"
    run("pairs", source, out)
    assert counts(out) == "train 3, test 3"
    assert_holds(out, files, samples)


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        (images("blur/b{1,2}.png", "sharp/s{3,4}.png"), "4: blur sharp"),
        (images("{low,medium,high}/{1,2,3}.png"), "9: high low medium"),
        (images("{a,b}/{1,2,3}.png"), "6: a b"),
        (
            images("{1,2}.jpg") | {"1.png": boxed(), "2.png": boxed(), "all.txt": "1.jpg 1.png\n2.jpg 2.png"},
            "2 with masks: background foreground",
        ),
        (images("input/{1,2}.png") | {f"gt/{at}.png": boxed() for at in (1, 2)}, "2 with masks: background foreground"),
        (
            images("{ann,bob}/{1,2}.png") | {"trials.csv": "ann/1.png,bob/2.png,0\nbob/1.png,ann/2.png,0\n"},
            "4: ann bob",
        ),
    ],
)
def test_classes_and_masks_are_not_taken_for_pairs(tmp_path, out, files, wanted):
    run(written(tmp_path / "s", files), out)
    assert outcome(out) == wanted


def test_zeros_before_a_number_may_differ(tmp_path, out):
    files = {f"LR/{at}.png": picture("image", at, 4) for at in (3, 10, 30)}
    files |= {f"HR/{at:04}.png": picture("target", at) for at in (3, 10, 30)}
    packtool.convert(written(tmp_path / "source", files), out, quiet=True)
    np.testing.assert_equal(stored(out, ["target"]), [[picture("target", at)] for at in (10, 3, 30)])


def test_lr_and_hr_are_no_classes_even_if_no_name_matches(tmp_path, out):
    done = cli("convert", written(tmp_path / "source", images("LR/{a,b,c}.png", "HR/{d,e,f}.png")), out)
    assert done.status == 1 and "named as pairs are" in done.err


def test_tiles_beside_their_whole_images_stop_and_each_choice_takes_one_kind(tmp_path):
    files, _ = drawn(pair("LR/X4/{}x4.png", "HR/{}.png"), pair("LR/X4_sub/{}_s001.png", "HR_sub/{}_s001.png"), scale=4)
    done = cli("convert", source := written(tmp_path / "source", files), tmp_path / "out")
    assert done.status == 1
    for flags, ending in zip(choices_in(done.err), ("x4.png", "_s001.png"), strict=True):
        assert cli("convert", source, tmp_path / ending, *flags).status == 0
        assert [name.endswith(ending) for name in column(tmp_path / ending, "name")] == [True] * 3


def test_a_lone_65535_in_depth_stops_and_is_then_a_hole_or_a_value(tmp_path):
    files, _ = drawn(rgbd("rgb/{}.png", "depth/{}.png"))
    files["depth/002.png"] = depth = np.where(boxed(1, 0), 65535, 900).astype(np.uint16)
    done = cli("convert", source := written(tmp_path / "source", files), tmp_path / "out")
    assert done.status == 1
    for flags, expected in zip(choices_in(done.err), (depth * (depth < 65535), depth), strict=True):
        out = tmp_path / flags[-1]
        assert cli("convert", source, out, *flags).status == 0
        np.testing.assert_array_equal(stored(out, ["depth"])[1][0], expected)
        assert (
            packtool.Dataset(out).mean == (0.485, 0.456, 0.406) and cli("verify", out, "--source", source).status == 0
        )


def test_nodata_without_depth_is_refused(tmp_path, out):
    source = written(tmp_path / "source", drawn(pair("LR/{}.png", "HR/{}.png"))[0])
    assert "--nodata needs" in cli("convert", source, out, "--nodata", "0").err


def test_a_depth_map_of_8_bits_among_those_of_16_is_a_bad_sample(tmp_path, out):
    files = drawn(rgbd("rgb/{}.png", "depth/{}.png"))[0] | {"depth/001.png": boxed(177, 9)}
    done = cli("convert", written(tmp_path / "source", files), out)
    assert done.status == 1 and "depth/001.png" in done.err and "are of 8 bits" in done.err


def test_the_printed_lines_take_random_patches_to_train_and_whole_images_to_score(tmp_path, out):
    files = {}
    for at, split in enumerate(["train", "train", "val", "val"]):
        files |= {
            f"{split}/HR/{at}.png": (large := noise(at, 200 + 4 * at, 240)),
            f"{split}/LR/{at}.png": large[::4, ::4],
        }
    train, val = cli("convert", written(tmp_path / "source", files), out).out.splitlines()[-2:]
    assert "shuffle=True, crop=packtool.RandomCrop(48))" in train and "crop=None)" in val
