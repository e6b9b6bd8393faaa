"""A step that the kernel has no op for is *foreign*. It runs as itself, and the steps around it stay native.

Before `ToTensor` it gets a Pillow image, or if it raises on that an H x W x C array, or else a tensor. After `ToTensor`
it gets the tensor that it would have had. Albumentations' get `image=`, and a function `f(image, rng)` gets an array
and a generator. Images of 16 bits come as their stored values, and a float pack allows no foreign step.

The Reader tries each step on a few samples when it is built, and stops if a later sample comes out with another size or
type. A step may give:

- plain pixels, which go back to the kernel. It may change their size, and outside a container their channels. The
  pack's default crop comes first, unless the step is seen to change the size. Beside a second role it must give these.
- floats, or a stack of them, which ends the native part. The steps after it run as themselves, but for MixUp and
  packtool's flips and erasing, and the Reader normalises nothing. A `Normalize` inside your own function is not seen,
  so `denormalize` can't undo it.
- a list of pictures, as SimCLR's do, which makes a view of each. They must have one type and be as many every time. It
  can't take targets, and no native or mixing step may follow. For the kernel's speed, give its parts as `views`.
"""
