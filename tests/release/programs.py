"""Programs that use only the public interface. What they gave at the last release is in recorded.json.

Their inputs are made by arithmetic, so no library's random numbers or encoders bear on them.
"""

import hashlib
import inspect
import itertools
import json
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
from PIL import Image

import packtool
from packtool import Reader

PACKS = Path(__file__).resolve().parents[1] / "packs/version-1"
RECORDED = Path(__file__).with_name("recorded.json")
MANY = 18_000  # several of the blocks in which a Reader plans its epoch

CONVERSIONS = {
    "resized": {"resize": 20, "shard_size": "6kB", "shuffle": 3},
    "bicubic": {"resize": 45, "crop": 22, "interpolation": "bicubic"},
    "float32": {"size": (14, 18), "fit": "pad", "dtype": "float32", "interpolation": "bicubic"},
    "float16": {"resize": 14, "dtype": "float16", "normalize": "measured"},
    "gray": {"size": (21, 17), "color": "gray"},
    "jpeg-colour": {"resize": 24, "store": "jpeg", "shard_size": "4kB"},
    "jpeg-gray": {"size": 19, "store": "jpeg", "color": "gray", "quality": 70},
    "detection": {"resize": 24, "crop": 20},
}
CROPS = {"whole": None, "centre": (11, 12), "padded": 30}
ORDERS = {
    "in order": {},
    "shuffled": {"shuffle": True, "seed": 5},
    "rank 1 of 3": {"shuffle": True, "rank": 1, "world_size": 3},
    "dropping the last": {"shuffle": True, "drop_last": True, "rank": 0, "world_size": 2},
    "a subset": {"shuffle": True, "indices": range(1, MANY, 2)},
    "weighted": {"weights": np.arange(MANY) % 4},
    "a window": {"shuffle": True, "shuffle_window": 2, "rank": 1, "world_size": 2},
}


def picture(number):
    """Ramps with hard edges, on which a resize's rounding and overshoot show."""
    y, x, channel = np.indices((25 + 7 * number % 31, 28 + 11 * number % 37, 3))
    ramps = (y * (3 + number) + x * (2 + channel) + 50 * channel) % 256
    return np.where((y // 5 + x // 7 + number) % 3 == 0, 255 * (channel == number % 3), ramps).astype(np.uint8)


def write_source(folder):
    """Eight PNGs in class folders, and COCO's JSON for them."""
    images, annotations = [], []
    for number in range(8):
        name, pixels = f"{('ant', 'bee', 'cat')[number % 3]}/{number}.png", picture(number)
        (folder / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / "images" / name)
        images.append({"id": number, "file_name": name, "height": pixels.shape[0], "width": pixels.shape[1]})
        for at in range(number % 4):
            box = [9 * at + number / 4, 6 * at + 1, 4 + number, 9.5]
            annotations.append({"image_id": number, "category_id": at + 1, "bbox": box, "iscrowd": at % 2})
    categories = [{"id": at + 1, "name": name} for at, name in enumerate("xyz")]
    (folder / "a.json").write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))


def write_table(folder):
    """For those images. It has a column of splits, of which the last release made one pack."""
    rows = (
        f"{('ant', 'bee', 'cat')[at % 3]}/{at}.png,{'xy'[at % 2]},{'train' if at < 6 else 'val'}\n" for at in range(8)
    )
    (table := folder / "table.csv").write_text("file,label,split\n" + "".join(rows))
    return table


def write_pack(name, source, out):
    if name == "many":
        with packtool.Writer(out, shard_size="40kB") as writer:
            for index in range(MANY):
                writer.add((np.arange(20).reshape(4, 5) * (index % 97) + index).astype(np.uint8), index * 7 % 10)
    elif name == "polygons":
        with packtool.Writer(out, size=(20, 26), fit="pad") as writer:
            for number in range(5):
                corners = np.array([[1, 2], [9, 1], [8, 11]]) + 6 * np.arange(number % 3)[:, None, None]
                boxes = np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)
                writer.add(picture(number), np.arange(len(boxes)), boxes=boxes, polygons=corners, weight=number / 2)
    elif name == "detection":
        packtool.convert("detection", source, out, quiet=True, **CONVERSIONS[name])
    else:
        packtool.convert("folder", source / "images", out, quiet=True, **CONVERSIONS[name])


def digest(value):
    """Of nested lists and arrays: their types, shapes and bytes."""
    if isinstance(value, list | tuple):
        content = " ".join([type(value).__name__, *map(digest, value)]).encode()
    elif isinstance(value, np.ndarray):
        content = f"{value.dtype} {value.shape} ".encode() + value.tobytes()
    else:
        content = repr(value).encode()
    return hashlib.sha256(content).hexdigest()[:12]


def data_files(pack):
    """Their names hold their checksums."""
    return sorted(file.name for file in pack.glob("*.npy"))


def _reader(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return Reader(*arguments, **options)


def batches(pack):
    """Two epochs of every field, for each crop, dtype and layout."""
    manifest = json.loads((pack / "manifest.json").read_text())
    dtypes = ["float32", "float16"] if manifest["recipe"]["normalized"] else ["float32", "float16", "uint8"]
    found = {"Dataset": digest(list(packtool.Dataset(pack, normalized=manifest["recipe"]["normalized"])))}
    for name, crop in CROPS.items():
        options = {"crop": crop, "shuffle": True, "fields": ["image", "index", *manifest["fields"]]}
        found[name] = " ".join(
            digest([*(reader := _reader(pack, 3, seed=11, dtype=dtype, layout=layout, **options)), *reader])
            for dtype, layout in itertools.product(dtypes, ["NCHW", "NHWC"])
        )
    found["plain call"] = digest(list(_reader(pack, 4, crop="pack" if manifest["image"]["size"] else 12)))
    return found


def _of_many(many, batch_size, order):
    return _reader(many, batch_size, **{"seed": 0, "fields": ["image", "label", "index"], **ORDERS[order]})


def orders(many):
    """For each order: two epochs, the state part of the way through a third, and what follows that state."""
    found = {}
    for order in ORDERS:
        reader = _of_many(many, 700, order)
        epochs = digest([*reader, *reader])
        list(itertools.islice(reader, 3))
        state = reader.state_dict()
        del state["pack"]  # a new conversion may write other bytes. `saved_state` has a released pack's
        state.pop("steps", None)  # a released state has none, and must load
        found[order] = {"epochs": epochs, "state": state, "resumed": resumed(many, order, state)}
    return found


def resumed(many, order, state):
    reader = _of_many(many, 450, order)
    reader.load_state_dict({**state, "pack": reader.state_dict()["pack"]})
    return digest([*reader, *reader])


def broken_loops(pack):
    """One process that leaves its loops early."""
    reader, found = _reader(pack, 2, shuffle=True, seed=0, crop=4, fields=["index"]), []
    for length in (1, 1, 2, 9, 3, 1, 9):
        loop = iter(reader)
        taken = [indices.tolist() for (indices,) in itertools.islice(loop, length)]
        position = reader.state_dict()["position"]  # inside the loop, since after it one batch is only a peek
        del loop
        found.append([taken, reader.epoch, position])
    return found


def saved_state(pack):
    reader = _reader(pack, 3, shuffle=True, seed=4, crop=4, fields=["index"])
    next(batches := iter(reader))
    return {"state": reader.state_dict(), "rest": [index for (indices,) in batches for index in indices.tolist()]}


def sides(many):
    """The held-out samples of packs whose images all differ."""
    first, second = many.with_name("first"), many.with_name("second")
    for out, numbers in ((first, range(300)), (second, range(300, 400))):
        with packtool.Writer(out) as writer:
            for at in numbers:
                fields = {"patient": f"p{at * 7 % 61}", "age": at * 37 % 101 / 2, "tags": np.arange(at % 3) + at % 5}
                writer.add(np.array([[at // 256, at % 256]], np.uint8), "dcba"[at * at % 7 % 4], **fields)
    choices = [{}, {"seed": 3}, {"group": "patient"}, {"stratify": "age"}, {"stratify": "tags"}, {"stratify": None}]
    return {
        f"{name} {options}": digest(list(packtool.Dataset(packs).split(0.3, **options)))
        for name, packs in {"one": first, "two": [second, first]}.items()
        for options in choices
    }


def _commands(name, command):
    yield name, command
    for inner_name, inner in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {inner_name}", inner)


def names():
    """Every public name, keyword and flag. Of those that the manual shows, none may go."""
    import typer.main

    from packtool.cli.main import app

    found = set()
    for module in (packtool, packtool.augment):
        for name, thing in ((f"{module.__name__}.{each}", getattr(module, each)) for each in module.__all__):
            members = {f"{name}.{each}": getattr(thing, each) for each in dir(thing) if not each.startswith("_")}
            for path, member in {name: thing, **(members if inspect.isclass(thing) else {})}.items():
                has_keywords = inspect.isfunction(member) or (member is thing and not issubclass(thing, Exception))
                found |= {
                    path,
                    *(f"{path} {each}" for each in (inspect.signature(member).parameters if has_keywords else ())),
                }
    for name, command in _commands("packtool", typer.main.get_command(app)):
        found |= {name, *(f"{name} {flag}" for each in command.params for flag in each.opts if flag.startswith("-"))}
    return found


def _keys(value, path=""):
    members = value.items() if isinstance(value, dict) else ()
    return [each for key, inner in members for each in (path + key, *_keys(inner, f"{path}{key}."))]


def _run(*words):
    return subprocess.run([sys.executable, "-m", "packtool", *map(str, words)], capture_output=True, cwd=PACKS)


def json_keys():
    return {
        "inspect": _keys(json.loads(_run("inspect", "resized", "--json", "--against", "resized").stdout)),
        "bench": _keys(json.loads(_run("bench", "gray", "--json", "--epochs", 1, "--batches", 1).stdout)),
    }


def exit_statuses():
    calls = ["verify gray", "verify nowhere", "inspect gray --recipe deit", "convert folder gray gray/in --resize 0"]
    return {call: _run(*call.split()).returncode for call in calls}
