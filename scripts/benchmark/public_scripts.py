"""The steps and arguments of 44 training scripts in public GitHub repositories, by repository and path.

24 were written for Albumentations before 2.0, and have its present names and arguments here. What a script leaves out
takes 2.0.8's defaults.
"""

import albumentations as A
import cv2
import timm.data
import torch
from albumentations.pytorch import ToTensorV2
from torchvision import transforms as T
from torchvision.transforms import v2

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class IsotropicResize(A.ImageOnlyTransform):
    """Scale the longer side to max_side, with one filter to shrink and one to enlarge."""

    def __init__(self, max_side, interpolation_down, interpolation_up, p=1.0):
        super().__init__(p=p)
        self.max_side = max_side
        self.interpolation_down = interpolation_down
        self.interpolation_up = interpolation_up

    def apply(self, img, **params):
        longest = max(img.shape[:2])
        size = [n * self.max_side // longest for n in img.shape[1::-1]]
        how = self.interpolation_up if longest < self.max_side else self.interpolation_down
        return cv2.resize(img, size, interpolation=how)


PIPELINES = {
    # Albumentations: classification
    "cozyroom12/ms_ai_project:albu_test.py": ("classification", lambda: A.Compose([
        A.Resize(width=512, height=512),
        A.HorizontalFlip(p=0.5),
        A.VerticalFlip(p=0.5),
        A.RandomRotate90(p=0.5),
        A.Blur(p=0.3),
        A.CLAHE(p=0.3),
        A.ColorJitter(p=0.3),
        A.CoarseDropout(num_holes_range=(12, 12), hole_height_range=(20, 20), hole_width_range=(20, 20), p=0.3),
        A.Normalize(mean=[0.3199, 0.2240, 0.1609], std=[0.3020, 0.2183, 0.1741], max_pixel_value=255.0),
        ToTensorV2(),
    ])),
    "nanekja/pytorch_utils:albumentation.py": ("classification", lambda: A.Compose([
        A.Normalize(mean=(0.49139968, 0.48215841, 0.44653091), std=(0.24703223, 0.24348513, 0.26158784)),
        A.HorizontalFlip(),
        A.ShiftScaleRotate(),
        A.CoarseDropout(num_holes_range=(1, 1), hole_height_range=(16, 16), hole_width_range=(16, 16),
                        fill=(0.49139968, 0.48215841, 0.44653091), fill_mask=None),
    ])),
    "tamilselvan-rs/tsai-gradcam-s11:utils/transforms.py": ("classification", lambda: A.Compose([
        A.HorizontalFlip(p=0.5),
        A.ShiftScaleRotate(shift_limit=0.05, scale_limit=0.1, rotate_limit=15, p=0.5),
        A.CoarseDropout(num_holes_range=(1, 1), hole_height_range=(16, 16), hole_width_range=(16, 16),
                        fill=(0.4914, 0.4822, 0.4465), p=0.5),
        A.Resize(32, 32),
        A.Normalize(mean=(0.4914, 0.4822, 0.4465), std=(0.2023, 0.1994, 0.2010)),
        ToTensorV2(),
    ])),
    "pratikiiitb2013/ERA:S11/Dataset/trainalbumentation.py": ("classification", lambda: A.Compose([
        A.HorizontalFlip(),
        A.ShiftScaleRotate(shift_limit=(-0.2, 0.2), scale_limit=(-0.2, 0.2), rotate_limit=(-15, 15), p=0.5),
        A.PadIfNeeded(min_height=36, min_width=36, pad_height_divisor=None, pad_width_divisor=None, p=1.0),
        A.RandomCrop(32, 32, p=1.0),
        A.CenterCrop(32, 32, p=1.0),
        A.CoarseDropout(num_holes_range=(1, 1), hole_height_range=(8, 8), hole_width_range=(8, 8),
                        fill=(255 * 0.485, 255 * 0.456, 255 * 0.406), p=0.5),
        A.Normalize(mean=MEAN, std=STD),
        ToTensorV2(),
    ])),
    "dodler/kgl:bangali_19/augmentations/v0.py": ("classification", lambda: A.Compose([
        A.RandomCrop(height=96, width=96, p=0.2),
        A.HorizontalFlip(p=0.3),
        A.Resize(128, 128, p=1.0),
        A.ToFloat(max_value=255),
        ToTensorV2(),
    ])),
    "tsvetkovatatiana/Knee_classification_project:transform_simple.py": ("classification", lambda: A.Compose([
        A.Resize(224, 224),
        A.HorizontalFlip(p=0.5),
        A.ShiftScaleRotate(shift_limit=0.05, scale_limit=0.1, rotate_limit=10, p=0.5, border_mode=0),
        A.RandomBrightnessContrast(brightness_limit=0.1, contrast_limit=0.1, p=0.3),
        A.Normalize(mean=MEAN, std=STD),
        ToTensorV2(),
    ])),
    "aalto-intelligent-robotics/sivl:code/datasourcing/transformations.py": ("classification", lambda: A.Compose([
        A.OneOf([A.HorizontalFlip(), A.VerticalFlip()], p=0.5),
        A.Transpose(),
        A.GaussNoise(),
        A.OneOf([A.MotionBlur(p=0.2), A.MedianBlur(blur_limit=3, p=0.1), A.Blur(blur_limit=3, p=0.1)], p=0.2),
        A.ShiftScaleRotate(shift_limit=0.0625, scale_limit=0.2, rotate_limit=45, p=0.2),
        A.OneOf([A.OpticalDistortion(p=0.3), A.GridDistortion(p=0.1), A.PiecewiseAffine(p=0.3)], p=0.2),
        A.OneOf([A.CLAHE(clip_limit=2), A.Sharpen(), A.Emboss(), A.RandomBrightnessContrast()], p=0.3),
        A.HueSaturationValue(p=0.3),
    ], additional_targets={"positive": "image", "negative": "image"})),
    "sandylaker/leaf_disease:configs/efficientnet/b2_512_ce.py": ("classification", lambda: A.Compose([
        A.RandomResizedCrop(size=(512, 512), p=1.0),
        A.Transpose(p=0.5),
        A.HorizontalFlip(p=0.5),
        A.VerticalFlip(p=0.5),
        A.ShiftScaleRotate(p=0.5),
        A.HueSaturationValue(hue_shift_limit=0.2, sat_shift_limit=0.2, val_shift_limit=0.2, p=0.5),
        A.RandomBrightnessContrast(brightness_limit=(-0.1, 0.1), contrast_limit=(-0.1, 0.1), p=0.5),
        A.Normalize(mean=[0.485, 0.465, 0.406], std=STD, p=1.0),
        A.CoarseDropout(p=0.5),
        A.CoarseDropout(num_holes_range=(8, 8), hole_height_range=(8, 8), hole_width_range=(8, 8), p=0.5),
        ToTensorV2(),
    ])),
    "haqishen/SIIM-ISIC-Melanoma-Classification-1st-Place-Solution:dataset.py": ("classification", lambda: A.Compose([
        A.Transpose(p=0.5),
        A.VerticalFlip(p=0.5),
        A.HorizontalFlip(p=0.5),
        A.RandomBrightnessContrast(brightness_limit=0.2, contrast_limit=0, p=0.75),
        A.RandomBrightnessContrast(brightness_limit=0, contrast_limit=0.2, p=0.75),
        A.OneOf([
            A.MotionBlur(blur_limit=5),
            A.MedianBlur(blur_limit=5),
            A.GaussianBlur(blur_limit=5),
            A.GaussNoise(std_range=(5.0 ** 0.5 / 255, 30.0 ** 0.5 / 255)),
        ], p=0.7),
        A.OneOf([
            A.OpticalDistortion(distort_limit=1.0),
            A.GridDistortion(num_steps=5, distort_limit=1.0),
            A.ElasticTransform(alpha=3),
        ], p=0.7),
        A.CLAHE(clip_limit=4.0, p=0.7),
        A.HueSaturationValue(hue_shift_limit=10, sat_shift_limit=20, val_shift_limit=10, p=0.5),
        A.ShiftScaleRotate(shift_limit=0.1, scale_limit=0.1, rotate_limit=15, border_mode=0, p=0.85),
        A.Resize(512, 512),
        A.CoarseDropout(num_holes_range=(1, 1), hole_height_range=(192, 192), hole_width_range=(192, 192), p=0.7),
        A.Normalize(),
    ])),
    "haqishen/Google-Landmark-Recognition-2020-3rd-Place-Solution:dataset.py": ("classification", lambda: A.Compose([
        A.HorizontalFlip(p=0.5),
        A.ImageCompression(quality_range=(99, 100)),
        A.ShiftScaleRotate(shift_limit=0.2, scale_limit=0.2, rotate_limit=10, border_mode=0, p=0.7),
        A.Resize(256, 256),
        A.CoarseDropout(num_holes_range=(1, 1), hole_height_range=(102, 102), hole_width_range=(102, 102), p=0.5),
        A.Normalize(),
    ])),
    "selimsef/dfdc_deepfake_challenge:training/pipelines/train_classifier.py": ("classification", lambda: A.Compose([
        A.ImageCompression(quality_range=(60, 100), p=0.5),
        A.GaussNoise(p=0.1),
        A.GaussianBlur(blur_limit=3, p=0.05),
        A.HorizontalFlip(),
        A.OneOf([
            IsotropicResize(380, cv2.INTER_AREA, cv2.INTER_CUBIC),
            IsotropicResize(380, cv2.INTER_AREA, cv2.INTER_LINEAR),
            IsotropicResize(380, cv2.INTER_LINEAR, cv2.INTER_LINEAR),
        ], p=1),
        A.PadIfNeeded(min_height=380, min_width=380, border_mode=cv2.BORDER_CONSTANT),
        A.OneOf([A.RandomBrightnessContrast(), A.FancyPCA(), A.HueSaturationValue()], p=0.7),
        A.ToGray(p=0.2),
        A.ShiftScaleRotate(shift_limit=0.1, scale_limit=0.2, rotate_limit=10, border_mode=cv2.BORDER_CONSTANT, p=0.5),
    ])),
    "mapooon/SelfBlendedImages:src/utils/sbi.py": ("classification", lambda: A.Compose([
        A.RGBShift((-20, 20), (-20, 20), (-20, 20), p=0.3),
        A.HueSaturationValue(hue_shift_limit=(-0.3, 0.3), sat_shift_limit=(-0.3, 0.3),
                             val_shift_limit=(-0.3, 0.3), p=0.3),
        A.RandomBrightnessContrast(brightness_limit=(-0.3, 0.3), contrast_limit=(-0.3, 0.3), p=0.3),
        A.ImageCompression(quality_range=(40, 100), p=0.5),
    ], additional_targets={"image1": "image"}, p=1.0)),
    "Skyy93/Sample4Geo:sample4geo/transforms.py": ("classification", lambda: A.Compose([
        A.ImageCompression(quality_range=(90, 100), p=0.5),
        A.Resize(384, 384, interpolation=cv2.INTER_LINEAR_EXACT, p=1.0),
        A.ColorJitter(brightness=0.15, contrast=0.15, saturation=0.15, hue=0.15, p=0.5),
        A.OneOf([A.AdvancedBlur(p=1.0), A.Sharpen(p=1.0)], p=0.3),
        A.OneOf([
            A.GridDropout(ratio=0.4, p=1.0),
            A.CoarseDropout(num_holes_range=(10, 25), hole_height_range=(38, 76), hole_width_range=(38, 76), p=1.0),
        ], p=0.3),
        A.Normalize(MEAN, STD),
        ToTensorV2(),
    ])),
    "ZijianRao/APTOS-2019-Blindness-Detection:src/data_transform.py": ("classification", lambda: A.Compose([
        A.Resize(224, 224),
        A.HorizontalFlip(),
        A.RandomBrightnessContrast(brightness_limit=0.2, contrast_limit=0),
        A.ShiftScaleRotate(rotate_limit=15, scale_limit=0.10),
        A.ImageCompression(quality_range=(80, 100)),
        A.HueSaturationValue(),
        A.Normalize(),
        ToTensorV2(),
    ])),
    "knshnb/kaggle-happywhale-1st-place:src/dataset.py": ("classification", lambda: A.Compose([
        A.Affine(rotate=(-15, 15), translate_percent=(0.0, 0.25), shear=(-3, 3), p=0.5),
        A.RandomResizedCrop(size=(768, 768), scale=(0.9, 1.0), ratio=(0.75, 4 / 3)),
        A.ToGray(p=0.1),
        A.GaussianBlur(blur_limit=(3, 7), p=0.05),
        A.GaussNoise(p=0.05),
        A.Downscale(scale_range=(0.5, 0.5), p=0.0),
        A.RandomGridShuffle(grid=(2, 2), p=0.3),
        A.Posterize(p=0.2),
        A.RandomBrightnessContrast(p=0.5),
        A.CoarseDropout(num_holes_range=(8, 8), hole_height_range=(8, 8), hole_width_range=(8, 8), p=0.05),
        A.RandomSnow(p=0.1),
        A.RandomRain(p=0.05),
        A.HorizontalFlip(p=0.5),
        A.Normalize(mean=MEAN, std=STD),
        ToTensorV2(),
    ])),
    "sainath24/federated_learning:client/transforms.py": ("classification", lambda: A.Compose([
        A.HorizontalFlip(p=0.5),
        A.ShiftScaleRotate(shift_limit=0.05, scale_limit=0.05, rotate_limit=20, p=0.3,
                           border_mode=cv2.BORDER_REPLICATE),
        A.Transpose(p=0.5),
        A.Normalize(mean=[0.22363983, 0.18190407, 0.2523437], std=[0.32451536, 0.2956294, 0.31335256],
                    max_pixel_value=255.0, p=1.0),
        ToTensorV2(),
    ])),

    # Albumentations: segmentation
    "jessnou/NnTraining:transforms.py": ("segmentation", lambda: A.Compose([
        A.Resize(256, 256),
        A.HorizontalFlip(p=0.5),
        A.RandomRotate90(p=0.5),
        A.ColorJitter(p=0.3),
        A.Normalize(),
        ToTensorV2(),
    ])),
    "sahil-sharma-50/Panoptic-Segmentation-on-Dendrites-and-Dendritic-Spines:src/models/MaskRCNN/transforms.py":
        ("segmentation", lambda: A.Compose([
        A.HorizontalFlip(p=0.5),
        A.VerticalFlip(p=0.5),
        A.ColorJitter(brightness=0.2, contrast=0.2, saturation=0.2, hue=0.2, p=0.5),
        A.Rotate(limit=30, p=0.5),
        A.RandomResizedCrop(size=(256, 256), scale=(0.8, 1.0), ratio=(0.75, 1.333), p=0.5),
        A.Blur(blur_limit=(3, 7), p=0.5),
        A.RandomBrightnessContrast(brightness_limit=(-0.2, 0.2), contrast_limit=(-0.2, 0.2), p=0.5),
        A.Normalize(mean=MEAN, std=STD),
        ToTensorV2(),
    ])),
    "Tommy-Long4358/SIIM-ACR-Pneumothorax-Segmentation:data/augmentation.py": ("segmentation", lambda: A.Compose([
        A.Rotate(limit=10, p=1),
        A.GaussianBlur(blur_limit=(3, 5), p=1),
        A.Resize(128, 128),
        ToTensorV2(),
    ])),
    "samir-dadah/Lane-detection-in-self-driving-cars-using-MobileNetV3:Segmentation.py":
        ("segmentation", lambda: A.Compose([
        A.GaussNoise(std_range=(0.01, 0.05), per_channel=False, p=0.2),
        A.OneOf([
            A.CLAHE(p=1),
            A.RandomBrightnessContrast(brightness_limit=0.2, contrast_limit=0, p=1),
            A.RandomGamma(p=1),
        ], p=0.6),
        A.OneOf([A.Sharpen(p=1), A.Blur(blur_limit=3, p=1), A.MotionBlur(blur_limit=3, p=1)], p=0.6),
        A.OneOf([
            A.RandomBrightnessContrast(brightness_limit=0, contrast_limit=0.2, p=1),
            A.HueSaturationValue(p=1),
        ], p=0.6),
    ])),
    "AhzamAhmed6/UNet-Image-Segmentation:DataPipeline/TrainTtransform.py": ("segmentation", lambda: A.Compose([
        A.Resize(256, 256),
        A.Normalize(mean=MEAN, std=STD),
        A.HorizontalFlip(p=0.25),
        A.VerticalFlip(p=0.25),
        ToTensorV2(),
    ])),
    "ispgroupucl/deep-blueprint:bioblue/dataset/transform/pipelines.py": ("segmentation", lambda: A.Compose([
        A.RandomResizedCrop(size=(512, 512), p=1),
        A.OneOf([A.HorizontalFlip(), A.VerticalFlip()], p=0.5),
    ], additional_targets={"mip-image": "image", "segmentation": "mask"})),
    "bigyanghimire/flame_semantic:preprocess.py": ("segmentation", lambda: A.Compose([
        A.Resize(256, 256, interpolation=cv2.INTER_NEAREST),
        A.HorizontalFlip(),
        A.VerticalFlip(),
        A.GridDistortion(p=0.2),
        A.RandomBrightnessContrast((0, 0.5), (0, 0.5)),
        A.GaussNoise(),
    ])),
    "ternaus/robot-surgery-segmentation:train.py": ("segmentation", lambda: A.Compose([
        A.VerticalFlip(p=0.5),
        A.HorizontalFlip(p=0.5),
        A.Normalize(p=1),
    ], p=1)),
    "WangLibo1995/GeoSeg:geoseg/datasets/uavid_dataset.py": ("segmentation", lambda: A.Compose([
        A.HorizontalFlip(p=0.5),
        A.VerticalFlip(p=0.5),
        A.RandomBrightnessContrast(brightness_limit=0.25, contrast_limit=0.25, p=0.25),
        A.Normalize(),
    ])),
    "4uiiurz1/pytorch-nested-unet:train.py": ("segmentation", lambda: A.Compose([
        A.RandomRotate90(),
        A.OneOf([A.HorizontalFlip(), A.VerticalFlip()], p=0.5),
        A.OneOf([
            A.HueSaturationValue(),
            A.RandomBrightnessContrast(brightness_limit=0.2, contrast_limit=0),
            A.RandomBrightnessContrast(brightness_limit=0, contrast_limit=0.2),
        ], p=1),
        A.Resize(96, 96),
        A.Normalize(),
    ])),

    # Albumentations: detection
    "jhj9109/Segmentation_ObjectDetection:trash/faster_rcnn/faster_rcnn_r50_fpn_dcn_ciou_adam2_trash_aug1.py":
        ("detection", lambda: A.Compose([
        A.RandomResizedCrop(size=(512, 512), scale=(0.75, 1), p=1),
        A.HorizontalFlip(p=0.5),
    ], bbox_params=A.BboxParams(format="pascal_voc", label_fields=["gt_labels"], min_visibility=0.0))),
    "implausibleDeniability/sartorius_instance_segmentation:src/augmentations.py": ("detection", lambda: A.Compose([
        A.HorizontalFlip(p=0.5),
        A.VerticalFlip(p=0.5),
        A.Normalize(mean=(0.485,), std=(0.229,)),
        ToTensorV2(),
    ], bbox_params=A.BboxParams(format="pascal_voc", label_fields=["category_ids"]))),
    "aladdinpersson/Machine-Learning-Collection:ML/Pytorch/object_detection/YOLOv3/config.py":
        ("detection", lambda: A.Compose([
        A.LongestMaxSize(max_size=457),
        A.PadIfNeeded(min_height=457, min_width=457, border_mode=cv2.BORDER_CONSTANT),
        A.RandomCrop(width=416, height=416),
        A.ColorJitter(brightness=0.6, contrast=0.6, saturation=0.6, hue=0.6, p=0.4),
        A.OneOf([
            A.ShiftScaleRotate(rotate_limit=20, p=0.5, border_mode=cv2.BORDER_CONSTANT),
            A.Affine(shear=(-15, 15), p=0.5, border_mode=cv2.BORDER_CONSTANT),
        ], p=1.0),
        A.HorizontalFlip(p=0.5),
        A.Blur(p=0.1),
        A.CLAHE(p=0.1),
        A.Posterize(p=0.1),
        A.ToGray(p=0.1),
        A.ChannelShuffle(p=0.05),
        A.Normalize(mean=[0, 0, 0], std=[1, 1, 1], max_pixel_value=255),
        ToTensorV2(),
    ], bbox_params=A.BboxParams(format="yolo", min_visibility=0.4, label_fields=[]))),
    "sovit-123/fasterrcnn-pytorch-training-pipeline:utils/transforms.py": ("detection", lambda: A.Compose([
        A.MotionBlur(blur_limit=3, p=0.5),
        A.Blur(blur_limit=3, p=0.5),
        A.RandomBrightnessContrast(brightness_limit=0.2, p=0.5),
        A.ColorJitter(p=0.5),
        A.RandomGamma(p=0.2),
        A.RandomFog(p=0.2),
        ToTensorV2(p=1.0),
    ], bbox_params={"format": "pascal_voc", "label_fields": ["labels"]})),

    # Albumentations: keypoints
    "ZhijuCen/chinese-plate-recognition-ccpd-remaster:plate_detection/data/augmentation.py":
        ("keypoints", lambda: A.Compose([
        A.Resize(320, 320),
        A.InvertImg(p=0.5),
        A.ToGray(p=0.5),
        A.Perspective(p=0.5),
        A.ShiftScaleRotate(p=0.5),
        A.OneOf([A.HorizontalFlip(), A.VerticalFlip()], p=0.5),
    ], bbox_params=A.BboxParams("pascal_voc"), keypoint_params=A.KeypointParams("xy", remove_invisible=False))),
    "wiktormucha/effhandegonet:cfgs/albumentations/fphab_8.py": ("keypoints", lambda: A.ReplayCompose([
        A.OneOf([
            A.HorizontalFlip(p=0.4),
            A.SafeRotate(p=0.4, limit=(-45, 45), interpolation=0, border_mode=0, fill=(0, 0, 0)),
            A.RandomCropFromBorders(p=0.4, crop_left=0.2, crop_right=0.2, crop_top=0.2, crop_bottom=0.2),
            A.RandomSizedCrop(p=0.5, min_max_height=(500, 720), size=(1080, 1920), w2h_ratio=1.0, interpolation=0),
        ], p=0.8),
    ], keypoint_params=A.KeypointParams(format="xy", remove_invisible=False))),

    # torchvision and timm
    "SonyResearch/COALA:coala/datasets/casia_webface/preprocess.py": ("classification", lambda: T.Compose([
        T.Resize([256, 256]),
        T.CenterCrop(224),
        T.RandomHorizontalFlip(),
        T.RandomRotation((-5, 5)),
        T.ToTensor(),
        T.Normalize(MEAN, STD),
    ])),
    "teamrubicks/EMLO-session2:src/transforms.py": ("classification", lambda: T.Compose([
        T.Resize((32, 32)),
        T.RandomHorizontalFlip(),
        T.RandomRotation(2),
        T.ToTensor(),
        T.Normalize(mean=[0.4914, 0.48216, 0.44653], std=[0.2023, 0.1994, 0.2010]),
    ])),
    "Vidit-01/alexnet-2012-implementation:utils/transforms_pixel.py": ("classification", lambda: v2.Compose([
        v2.Resize(256),
        v2.RandomCrop(227),
        v2.RandomHorizontalFlip(),
        v2.ColorJitter(brightness=0.2, contrast=0.2, saturation=0.2, hue=0.02),
        v2.RandomGrayscale(p=0.05),
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
    ])),
    "MHamdyK/ArcFace-ReID-pytorch:src/transforms.py": ("classification", lambda: T.Compose([
        T.RandomResizedCrop(160, scale=(0.8, 1.0)),
        T.RandomHorizontalFlip(p=0.5),
        T.RandomRotation(15),
        T.ColorJitter(0.2, 0.2, 0.2, 0.1),
        T.Compose([T.Resize((160, 160)), T.ToTensor(), T.Normalize([0.5, 0.5, 0.5], [0.5, 0.5, 0.5])]),
    ])),
    "sk27110/DLProject:src/transforms.py": ("classification", lambda: T.Compose([
        T.RandomResizedCrop(224, scale=(0.8, 1.0)),
        T.RandomHorizontalFlip(),
        T.ColorJitter(0.1, 0.1),
        T.ToTensor(),
        T.Normalize(mean=MEAN, std=STD),
    ])),
    "facebookresearch/mae:util/datasets.py": ("classification", lambda: timm.data.create_transform(
        input_size=224, is_training=True, color_jitter=None, auto_augment="rand-m9-mstd0.5-inc1",
        interpolation="bicubic", re_prob=0.25, re_mode="pixel", re_count=1, mean=MEAN, std=STD,
    )),
    "kuangliu/pytorch-cifar:main.py": ("classification", lambda: T.Compose([
        T.RandomCrop(32, padding=4),
        T.RandomHorizontalFlip(),
        T.ToTensor(),
        T.Normalize((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)),
    ])),
    "alidadsetan/SimCLR-VisDA:transformations.py": ("classification", lambda: T.Compose([
        T.RandomHorizontalFlip(),
        T.RandomResizedCrop(size=96, scale=(0.25, 0.5)),
        T.RandomApply([T.ColorJitter(brightness=0.5, contrast=0.5, saturation=0.5, hue=0.1)], p=0.8),
        T.RandomGrayscale(p=0.2),
        T.GaussianBlur(kernel_size=9),
        T.ToTensor(),
        T.Normalize((0.5,), (0.5,)),
    ])),
    "AhmaddAbbass/Diagnostic-Model:derm_mmdiagnosis/transforms/image.py": ("classification", lambda: T.Compose([
        T.RandomResizedCrop(224),
        T.RandomHorizontalFlip(),
        T.ColorJitter(0.8, 0.8, 0.8, 0.2),
        T.RandomGrayscale(0.2),
        T.GaussianBlur(23),
        T.ToTensor(),
        T.Normalize([0.5] * 3, [0.5] * 3),
    ])),
    "LeoHsuProgrammingLab/2023-Fall-Deep_Learning_in_Computer_Vision:hw1/p2_code/data_aug.py":
        ("classification", lambda: T.Compose([
        T.Resize((128, 128)),
        T.RandomHorizontalFlip(),
        T.RandomGrayscale(p=0.2),
        T.RandomRotation(30),
        T.ToTensor(),
        T.Normalize(mean=MEAN, std=STD),
    ])),
    "peterzorve/oxford-102-flowers-classification:data_handler.py": ("classification", lambda: T.Compose([
        T.RandomRotation(30),
        T.RandomResizedCrop(400),
        T.RandomHorizontalFlip(),
        T.ToTensor(),
        T.Normalize([0.5, 0.5, 0.5], [0.5, 0.5, 0.5]),
    ])),
    "shrey-001/Domain-Adaptation:data/transforms/__init__.py": ("classification", lambda: T.Compose([
        T.RandAugment(num_ops=2, magnitude=9, num_magnitude_bins=31),
        T.Resize(256),
        T.CenterCrop(224),
        T.ToTensor(),
        T.Normalize(mean=MEAN, std=STD),
    ])),
}  # fmt: skip
