"""Quantise small networks in each style of ONNX Runtime's quantiser, and run them.

For each DIR/NAME.onnx, the input is NAME.in0.npy, and the float network's output NAME.float.npy.
ONNX Runtime gives NAME.plain.npy operator by operator, and NAME.out0.npy once it has fused them.
"""

import itertools
import logging
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import onnx

Level = onnxruntime.GraphOptimizationLevel
rng = np.random.default_rng(1)


class Network:
    def __init__(self, *shape: int) -> None:
        self.shape, self.nodes, self.constants = shape, [], []

    def constant(self, array: np.ndarray) -> str:
        self.constants.append(onnx.numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weight(self, *shape: int, spread: float = 0.2) -> str:
        # Off centre, so that asymmetric zero points differ from channel to channel.
        return self.constant(rng.normal(spread / 20, spread, shape).astype(np.float32))

    def do(self, op: str, *inputs: object, results: int = 1, **attributes: object) -> str:
        names = [x if isinstance(x, str) else self.constant(np.array(x)) for x in inputs]
        outputs = [f"v{len(self.nodes)}_{i}" for i in range(results)]
        self.nodes.append(onnx.helper.make_node(op, names, outputs, outputs[0], **attributes))
        return outputs[0]

    def conv(self, x: str, channels: int, out: int, *kernel: int, group: int = 1, **attributes: object) -> str:
        w = self.weight(out, channels // group, *kernel, spread=(channels // group * np.prod(kernel)) ** -0.5)
        return self.do("Conv", x, w, self.weight(out), group=group, pads=[k // 2 for k in kernel] * 2, **attributes)

    def linear(self, x: str, features: int, out: int) -> str:
        return self.do("Add", self.do("MatMul", x, self.weight(features, out)), self.weight(out))

    def model(self, y: str, *shape: int) -> onnx.ModelProto:
        def port(name: str, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
            return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *shape])

        graph = onnx.helper.make_graph(self.nodes, "main", [port("x", self.shape)], [port(y, shape)], self.constants)
        return onnx.helper.make_model(graph, ir_version=9, opset_imports=[onnx.helper.make_opsetid("", 17)])


def image() -> onnx.ModelProto:
    """Residual adds, depthwise convolutions, pooling, a concat, a gate and a linear head."""
    n = Network(3, 16, 16)
    x = n.do("MaxPool", n.do("Relu", n.conv("x", 3, 16, 3, 3)), kernel_shape=[2, 2], strides=[2, 2])
    y = n.do("Clip", n.conv(x, 16, 16, 3, 3, group=16), np.float32(0), np.float32(6))
    x = n.do("Relu", n.do("Add", x, n.conv(y, 16, 16, 1, 1)))
    x = n.do("Mul", x, n.do("Sigmoid", n.conv(n.do("GlobalAveragePool", x), 16, 16, 1, 1)))
    y = n.do("LeakyRelu", n.conv(x, 16, 8, 3, 3, strides=[2, 2]), alpha=0.1)
    # A mean of four levels is often a tie, which runtimes round either way. One of nine never is.
    x = n.do("AveragePool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, count_include_pad=1)
    x = n.do("Concat", y, x, axis=1)
    x = n.do("Relu", n.do("Gemm", n.do("Flatten", x), n.weight(32, 384, spread=0.1), n.weight(32), transB=1))
    return n.model(n.do("Gemm", x, n.weight(32, 20), n.weight(20)), 20)


def moves() -> onnx.ModelProto:
    """The operators that work on the integers as they are."""
    n = Network(4, 6, 6)
    x = n.do("Pad", n.conv("x", 4, 16, 3, 3), [0, 0, 1, 0, 0, 0, 0, 1])
    a = n.do("Split", n.do("Pad", x, [0, 0, 0, 1, 0, 0, 1, 0], np.float32(0.5)), axis=1, results=2)
    b = n.nodes[-1].output[1]
    x = n.do("Resize", n.do("Add", a, n.conv(b, 8, 8, 1, 1)), "", np.float32([1, 1, 2, 2]))
    x = n.do("Transpose", n.do("Reshape", x, [0, 2, 4, 16, 16]), perm=[0, 2, 1, 3, 4])
    x = n.conv(n.do("Reshape", x, [0, 8, 16, 16]), 8, 8, 3, 3, strides=[2, 2])
    x = n.do("Squeeze", n.do("Unsqueeze", n.do("Reshape", x, [0, 8, 64]), [1]), [1])
    return n.model(n.conv(x, 8, 8, 3), 8, 64)


def tokens() -> onnx.ModelProto:
    """Attention, with products of weights and of two computed values."""
    n = Network(6, 16)
    x = n.do("Add", n.linear("x", 16, 16), n.weight(1, 6, 16))
    y = n.do("LayerNormalization", x, n.weight(16, spread=1), n.weight(16))
    scores = n.do("MatMul", n.linear(y, 16, 8), n.do("Transpose", n.linear(y, 16, 8), perm=[0, 2, 1]))
    y = n.do("MatMul", n.do("Softmax", n.do("Mul", scores, np.float32(0.3))), n.linear(y, 16, 16))
    return n.model(n.linear(n.do("Add", x, y), 16, 12), 6, 12)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, x: np.ndarray) -> None:
        self.feeds = iter([{"x": x}])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


U8, S8 = QuantType.QUInt8, QuantType.QInt8
STATIC = {
    "u8s8": {"activation_type": U8, "weight_type": S8},
    "u8s8-channels": {"activation_type": U8, "weight_type": S8, "per_channel": True},
    "u8s8-reduced": {"activation_type": U8, "weight_type": S8, "per_channel": True, "reduce_range": True},
    "u8s8-asymmetric": {"activation_type": U8, "weight_type": S8, "extra_options": {"WeightSymmetric": False}},
    "u8u8": {"activation_type": U8, "weight_type": U8},
    "u8u8-channels": {"activation_type": U8, "weight_type": U8, "per_channel": True},
    "s8s8": {"activation_type": S8, "weight_type": S8},
    "s8s8-symmetric": {"activation_type": S8, "per_channel": True, "extra_options": {"ActivationSymmetric": True}},
}
QDQ = {
    "pairs": {"per_channel": True, "extra_options": {"AddQDQPairToWeight": True, "DedicatedQDQPair": True}},
    "floatbias": {"activation_type": U8, "extra_options": {"QuantizeBias": False}},
    "contrib": {"activation_type": U8, "extra_options": {"UseQDQContribOps": True}},
}
DYNAMIC = {
    "s8": {"weight_type": S8},
    "s8-channels": {"weight_type": S8, "per_channel": True},
    "u8": {"weight_type": U8, "reduce_range": True},
    "u8-channels": {"weight_type": U8, "per_channel": True},
}
REFUSED = {
    "int16": {"activation_type": QuantType.QInt16},
    "uint16": {"activation_type": QuantType.QUInt16, "extra_options": {"UseQDQContribOps": True}},
    "int4": {"weight_type": QuantType.QInt4, "extra_options": {"UseQDQContribOps": True}},
}


def run(path: Path, x: np.ndarray, level: Level = Level.ORT_DISABLE_ALL) -> np.ndarray:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = level
    options.add_session_config_entry("session.x64quantprecision", "1")  # or sums saturate without VNNI
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"]).run(None, {"x": x})[0]


logging.disable(logging.WARNING)
folder = Path(sys.argv[1])
styles = {"qdq": STATIC | QDQ, "qoperator": STATIC, "dynamic": DYNAMIC, "refused": REFUSED}
for network, style in itertools.product([image, moves, tokens], styles):
    source, model = folder / "float.model", network()
    source.write_bytes(model.SerializeToString())
    shape = [d.dim_value or 16 for d in model.graph.input[0].type.tensor_type.shape.dim]
    x = rng.normal(0.3, 1, shape).astype(np.float32)
    for name, settings in styles[style].items():
        path = folder / f"{style}_{network.__name__}_{name}.onnx"
        if style == "dynamic":
            quantization.quantize_dynamic(source, path, **settings)
        else:
            form = QuantFormat.QOperator if style == "qoperator" else QuantFormat.QDQ
            quantization.quantize_static(source, path, Samples(x), quant_format=form, **settings)
        if style != "refused":
            np.save(path.with_suffix(".in0.npy"), x)
            np.save(path.with_suffix(".float.npy"), run(source, x))
            np.save(path.with_suffix(".plain.npy"), run(path, x))
            np.save(path.with_suffix(".out0.npy"), run(path, x, Level.ORT_ENABLE_EXTENDED))
