"""The formats, by their kinds. Each is the module of that name here, with an object `FORMAT`."""

from packtool.errors import one_of

FORMATS = {
    "imagenet": ".rec files, class folders or the ILSVRC tars, with --resize 256 and a default crop of 224",
    "recordio": "an MXNet .rec file, or a folder of them",
    "folder": "class folders, or images with a table or captions, or images alone",
    "parquet": "Parquet or Arrow files with encoded images, such as Hugging Face's",
    "webdataset": "tars with KEY.jpg, KEY.cls, KEY.txt or KEY.json, such as img2dataset's",
    "tfrecord": "tf.Example records in the ImageNet, TFDS or Object Detection layout",
    "arrays": ".npy, .npz or .mat files, or a CSV of pixels",
    "mnist": "IDX files of MNIST, Fashion-MNIST, KMNIST, QMNIST or EMNIST",
    "cifar": "CIFAR-10 or CIFAR-100, as a folder or .tar.gz",
    "detection": "boxes: COCO, Pascal VOC, YOLO, DOTA, a CSV, a labelling tool's files and others",
    "segmentation": "Pascal VOC, ADE20K, Cityscapes, images/ beside masks/, or run lengths in a CSV",
    "pairs": "several aligned images to a sample: LR/ and HR/, rgb/ and depth/, or the halves of each file",
    "unpaired": "CycleGAN's trainA/, trainB/, testA/ and testB/, as a pack for each",
    "anomaly": "MVTec's layout: train/good/, test/DEFECT/ and ground_truth/DEFECT/",
    "hdf5": "an HDF5 file of image arrays",
    "lmdb": "LMDB databases for text recognition",
}
AUTO = "auto"  # stands for a kind that was left out
DATASET = "dataset"  # a Python object, so the command line has no such kind


def checked_kind(word: object) -> str:
    return word if isinstance(word, str) and word in (AUTO, DATASET) else one_of("The kind of source", word, FORMATS)
