"""Prints a 50-megapixel JPEG with the colours, grain and file size of a photograph."""

import sys

import numpy as np
from PIL import Image

rng = np.random.default_rng(1)
coarse = Image.fromarray(rng.integers(0, 256, (12, 16, 3), dtype="uint8"))
patch = np.asarray(coarse.resize((1024, 768), Image.Resampling.BICUBIC)) + rng.normal(0, 5, (768, 1024, 1))
Image.fromarray(np.tile(patch.clip(0, 255).astype("uint8"), (8, 8, 1))).save(sys.stdout.buffer, "JPEG", quality=92)
