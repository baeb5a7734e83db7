"""Check each DIR/NAME.onnx, and run it in ONNX Runtime.

Input i is read from DIR/NAME.in{i}.npy, and output i is written to DIR/NAME.out{i}.npy.
With --fused, the file as ONNX Runtime runs it is written to DIR/NAME.fused.
With --plain, it is run operator by operator.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime

import onnx

TYPES = {"tensor(int32)": np.int32, "tensor(int64)": np.int64}

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry("session.x64quantprecision", "1")  # or 8-bit sums saturate without VNNI
if "--plain" in sys.argv:
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
for path in sorted(Path(sys.argv[1]).glob("*.onnx")):
    print(path.stem, flush=True)
    onnx.checker.check_model(path, full_check=True)
    if "--fused" in sys.argv:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(path.with_suffix(".fused"))
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    feeds = {
        port.name: np.load(path.with_suffix(f".in{i}.npy")).astype(TYPES.get(port.type, np.float32))
        for i, port in enumerate(session.get_inputs())
    }
    for i, output in enumerate(session.run(None, feeds)):
        np.save(path.with_suffix(f".out{i}.npy"), output.astype(np.float32))
