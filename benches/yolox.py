"""YOLOX with random weights, written straight to ONNX in the official export's form. It needs no PyTorch."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from fishtrack_backends.libraries import onnxruntime


class _Layers:
    """Each method adds nodes and returns the name of their output."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights, self.channels = [], {}, {"images": 3}

    def constant(self, value, dtype=np.int64):
        name = f"constant{len(self.weights)}"
        self.weights[name] = np.asarray(value, dtype)
        return name

    def op(self, kind, *inputs, channels=None, **attributes):
        name = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        self.channels[name] = channels or self.channels.get(inputs[0])
        return name

    def join(self, *parts):
        return self.op("Concat", *parts, axis=1, channels=sum(self.channels[part] for part in parts))

    def linear(self, x, channels, side=1, stride=1, gain=1.0, bias=0.0):
        shape = (channels, self.channels[x], side, side)
        kernel = self.random.normal(0, gain / np.sqrt(np.prod(shape[1:])), shape)
        weights = self.constant(kernel, np.float32), self.constant(np.full(channels, bias), np.float32)
        geometry = {"kernel_shape": [side] * 2, "strides": [stride] * 2, "pads": [side // 2] * 4}
        return self.op("Conv", x, *weights, channels=channels, **geometry)

    def conv(self, x, channels, side=1, stride=1, gain=1.4):
        x = self.linear(x, channels, side, stride, gain, bias=0.1)
        return self.op("Mul", x, self.op("Sigmoid", x))

    def csp(self, x, channels, depth=1, shortcut=False):
        main, bypass = self.conv(x, channels // 2), self.conv(x, channels // 2)
        for _ in range(depth):
            block = self.conv(self.conv(main, channels // 2), channels // 2, 3, gain=0.7 if shortcut else 1.4)
            main = self.op("Add", block, main) if shortcut else block
        return self.conv(self.join(main, bypass), channels)

    def backbone(self, base):
        """Features at strides 4, 8, 16 and 32."""
        every_other = [self.constant(value) for value in ([2**31] * 2, [2, 3], [2, 2])]
        corners = ([0, 0], [1, 0], [0, 1], [1, 1])
        x = self.join(*(self.op("Slice", "images", self.constant(start), *every_other) for start in corners))
        x = self.conv(x, base, 3, gain=1 / 128)
        features = []
        for factor, depth in ((2, 1), (4, 3), (8, 3)):
            x = self.csp(self.conv(x, base * factor, 3, 2), base * factor, depth, shortcut=True)
            features.append(x)
        x = self.conv(self.conv(x, base * 16, 3, 2), base * 8)
        pools = [self.op("MaxPool", x, kernel_shape=[side] * 2, pads=[side // 2] * 4) for side in (5, 9, 13)]
        return [*features, self.csp(self.conv(self.join(x, *pools), base * 16), base * 16)]

    def neck(self, features):
        x, laterals = features[-1], []
        double = self.constant([1, 1, 2, 2], np.float32)
        for finer in features[-2::-1]:
            laterals.append(self.conv(x, self.channels[finer]))
            larger = self.op("Resize", laterals[-1], "", double, mode="nearest", **_AS_PYTORCH)
            x = self.csp(self.join(larger, finer), self.channels[finer])
        levels = [x]
        for lateral in reversed(laterals):
            x = self.csp(self.join(self.conv(x, self.channels[x], 3, 2), lateral), 2 * self.channels[x])
            levels.append(x)
        return levels

    def head(self, x, channels, classes):
        x = self.conv(x, channels)
        for_class, for_box = (self.conv(self.conv(x, channels, 3), channels, 3) for _ in range(2))
        box = self.linear(for_box, 4, gain=0.3, bias=1.0)
        objectness = self.op("Sigmoid", self.linear(for_box, 1))
        scores = self.op("Sigmoid", self.linear(for_class, classes, bias=3.0))
        return self.op("Reshape", self.join(box, objectness, scores), self.constant([1, 5 + classes, -1]))


_AS_PYTORCH = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


def random_yolox(example, *, base=32, classes=1, levels=3, confident_cells=15, seed=0):
    """YOLOX-S, undecoded; a smaller `base` makes it narrower.

    `example` is an input, (1, 3, H, W). It sets the size, and objectness is scaled so that about
    `confident_cells` pass 0.5 on it: NMS and the tracker then have a trained model's amount of work.
    """
    net = _Layers(seed)
    heads = [net.head(x, base * 4, classes) for x in net.neck(net.backbone(base)[-levels:])]
    net.nodes.append(
        helper.make_node("Transpose", [net.op("Concat", *heads, axis=2)], ["output"], perm=[0, 2, 1])
    )
    height, width = example.shape[2:]
    counts = [(height // stride) * (width // stride) for stride in (4, 8, 16, 32)[-levels:]]

    def model():
        graph = helper.make_graph(
            net.nodes,
            "yolox",
            [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, example.shape)],
            [helper.make_tensor_value_info("output", onnx.TensorProto.FLOAT, [1, sum(counts), 5 + classes])],
            [numpy_helper.from_array(value, name) for name, value in net.weights.items()],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)

    session = onnxruntime().InferenceSession(model().SerializeToString(), providers=["CPUExecutionProvider"])
    chances = session.run(None, {"images": example})[0][0, :, 4].astype(float)
    layers = {node.name: node for node in net.nodes}
    for head, logits in zip(
        heads, np.split(np.log(chances / (1 - chances)), np.cumsum(counts)), strict=False
    ):
        sigmoid = layers[layers[layers[head].input[0]].input[1]]
        _, kernel, bias = layers[sigmoid.input[0]].input
        gain = 6 / logits.std()
        net.weights[kernel] *= gain
        net.weights[bias][:] = -gain * np.quantile(logits, 1 - confident_cells / sum(counts))
    return model()
