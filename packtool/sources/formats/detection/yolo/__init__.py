"""YOLO: a text file of `rows` for each image, `class_lists`, and the `config` whose splits `locating` finds."""
