"""Writes ten images in SVHN's layout, compressed and not, and as PNG files in class folders."""

import pathlib
import sys

import numpy as np
import scipy.io
from PIL import Image

folder = pathlib.Path(sys.argv[1])
images = np.random.default_rng(1).integers(0, 256, (10, 32, 32, 3), dtype="uint8")
x, y = images.transpose(1, 2, 3, 0), np.array([[10, 1, 2, 3, 4, 5, 6, 7, 8, 9]]).T
(folder / "mat").mkdir()
scipy.io.savemat(folder / "mat/train_32x32.mat", {"X": x, "y": y.astype("uint8")}, do_compression=True)
scipy.io.savemat(folder / "mat/test_32x32.mat", {"y": y.astype("float64"), "X": x})
for digit, image in enumerate(images):
    (folder / f"png/{digit}").mkdir(parents=True)
    Image.fromarray(image).save(folder / f"png/{digit}/0.png")
