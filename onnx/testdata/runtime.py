"""Check each DIR/NAME.onnx, and run it in ONNX Runtime.

Input i is read from DIR/NAME.in{i}.npy, and the first output is written to DIR/NAME.out.npy.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime

import onnx

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
for path in sorted(Path(sys.argv[1]).glob("*.onnx")):
    print(path.stem, flush=True)
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    feeds = {port.name: np.load(path.with_suffix(f".in{i}.npy")) for i, port in enumerate(session.get_inputs())}
    np.save(path.with_suffix(".out.npy"), session.run(None, feeds)[0])
