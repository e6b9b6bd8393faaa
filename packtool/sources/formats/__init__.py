"""The formats, by their kinds. Each is the module of that name here, with an object `FORMAT`."""

from typing import NamedTuple

from packtool.errors import one_of


class Kind(NamedTuple):
    """What --help says of a format. `example` is the end of a command."""

    holds: str
    example: str

    def command(self, name: str) -> str:
        return f"packtool convert {name} {self.example}"


FORMATS = {
    "imagenet": Kind(".rec files, class folders or the ILSVRC tars, resized to 256", "val.rec out/"),
    "recordio": Kind("an MXNet .rec file, or a folder of them", "val.rec out/ --size 112"),
    "folder": Kind("class folders, or images with a table or captions, or alone", "photos/ out/ --resize 256"),
    "parquet": Kind("Parquet or Arrow files of images, such as Hugging Face's", "'data/train-*.parquet' out/"),
    "webdataset": Kind("tars with KEY.jpg and KEY.cls, KEY.txt or KEY.json", "'shards/{000..003}.tar' out/"),
    "tfrecord": Kind("the records of ImageNet, TFDS or Object Detection", "records/ out/"),
    "arrays": Kind(".npy, .npz or .mat files, or a CSV of pixels", "digits.npz out/"),
    "mnist": Kind("IDX files of MNIST, Fashion-MNIST, KMNIST, QMNIST or EMNIST", "mnist/ out/"),
    "cifar": Kind("CIFAR-10 or CIFAR-100, as a folder or .tar.gz", "cifar-10-python.tar.gz out/"),
    "detection": Kind("boxes: COCO, Pascal VOC, YOLO, a CSV, a labelling tool's files", "coco/ out/ --with masks"),
    "segmentation": Kind("images/ beside masks/, VOC, ADE20K, Cityscapes, run lengths", "streets/ out/"),
    "pairs": Kind("aligned images: LR/ and HR/, rgb/ and depth/, a file's halves", "restoration/ out/"),
    "unpaired": Kind("CycleGAN's trainA/, trainB/, testA/ and testB/", "horse2zebra/ out/"),
    "anomaly": Kind("MVTec's train/good/, test/DEFECT/ and ground_truth/DEFECT/", "bottle/ out/"),
    "hdf5": Kind("an HDF5 file of image arrays", "scans.h5 out/ --images x --labels y"),
    "lmdb": Kind("LMDB databases for text recognition", "words/ out/ --size 32x128"),
}
AUTO = "auto"  # stands for a kind that was left out
DATASET = "dataset"  # a Python object, so the command line has no such kind


def checked_kind(word: object) -> str:
    return word if isinstance(word, str) and word in (AUTO, DATASET) else one_of("The kind of source", word, FORMATS)
