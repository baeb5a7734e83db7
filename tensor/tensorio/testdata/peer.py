"""Checks the files that Go wrote to a folder, and writes others there for Go to read."""

import pathlib
import sys

import numpy as np
import safetensors
import safetensors.torch
import torch


def main(folder: pathlib.Path) -> None:
    values = np.arange(24, dtype="float32").reshape(2, 3, 4)
    np.testing.assert_array_equal(np.load(folder / "go.npy"), values, strict=True)
    with safetensors.safe_open(folder / "go.safetensors", "np") as f:
        assert f.metadata() == {"note": "<é>"}
        np.testing.assert_array_equal(f.get_tensor("x"), values, strict=True)
        assert f.get_tensor("scalar").shape == ()

    for kind in ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]:
        np.save(folder / f"py-{kind}.npy", values.astype("<" + kind))
        np.save(folder / f"py-{kind}-big-fortran.npy", np.asfortranarray(values.astype(">" + kind)))
    for major in (2, 3):
        with (folder / f"py-version{major}.npy").open("wb") as out:
            np.lib.format.write_array(out, values, version=(major, 0))

    types = [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.uint8, torch.int8, torch.int64]
    state = {str(t): torch.from_numpy(values).to(t).clone() for t in types}
    safetensors.torch.save_file(state, folder / "py.safetensors")
    torch.save(state, folder / "zip.pt")
    torch.save({"state_dict": state, "epoch": 3}, folder / "model.pt", _use_new_zipfile_serialization=False)


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))
    exec(sys.argv[2])  # the advice in ErrPickle
