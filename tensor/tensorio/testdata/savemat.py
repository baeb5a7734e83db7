"""Writes MAT files with SciPy to a folder: every numeric type, among variables of other kinds."""

import pathlib
import sys

import numpy as np
import scipy.io
import scipy.sparse

folder = pathlib.Path(sys.argv[1])
counting = np.arange(24).reshape(2, 3, 4)
variables: dict = {
    "text": "hello",
    "c": np.array([1, "a"], dtype=object),
    "s": {"x": counting},
    "z": counting * 1j,
    "sp": scipy.sparse.eye(3, format="csc"),
    "mask": np.array([True, False]),
}
variables |= {t: counting.astype(t) for t in ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"]}
scipy.io.savemat(folder / "plain.mat", variables)
scipy.io.savemat(folder / "compressed.mat", variables, do_compression=True)
scipy.io.savemat(folder / "old.mat", {"x": counting[0]}, format="4")
