"""Turns a graph's large convolutions into 8-bit integer ones, from ranges measured on speech."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from onnx import NodeProto

from fusionkit import Array, State
from fusionkit_plugins.networks.graphs import Graph, attributes
from fusionkit_plugins.networks.identity import voices

# With 7 bits, the 16-bit partial sums of processors without VNNI cannot saturate.
_LARGEST_WEIGHT = 63
# Smaller convolutions are no faster in integers.
_LEAST_WEIGHTS = {3: 10_000, 4: 1000}
_PERCENTILE_OF_CLIPS = 98
_SIGNATURE_CHANNELS, _MOST_SIGNATURE_ERROR = 16, 0.05
_CONTRIBUTED: dict[str, Any] = {"domain": "com.microsoft"}


@attrs.frozen
class _Range:
    """How a tensor is held in bytes, as `step × (byte − zero)`, and each channel's mean."""

    step: np.float32
    zero: np.uint8
    mean: Array
    rank: int


def measure_ranges(graph: Graph, clips: Sequence[Array], frontend: str) -> State:
    """The ranges, on these clips' `features`, of the tensors that may be quantised.

    Exports differ in their names, so each tensor is known by what it holds for a synthetic voice.
    """
    if not (names := _tensors(graph)):
        return {}
    values = graph.values(names, [voices(frontend)[-1], *clips], frontend)
    probed, extremes, means = next(values), [], []
    for tensors in values:
        extremes.append([(tensor.min(), tensor.max()) for tensor in tensors])
        means.append(np.concatenate([t.reshape(t.shape[1], -1).mean(1) for t in tensors]))
    return {
        "signatures": np.array([*map(_signature, probed)], np.float32),
        "channels": np.array([tensor.shape[1] for tensor in probed]),
        "high": np.percentile(np.abs(extremes).max(2), _PERCENTILE_OF_CLIPS, axis=0),
        "signed": np.min(extremes, (0, 2)) < 0,
        "means": np.mean(means, 0),
    }


def quantised(graph: Graph, stored: State, frontend: str) -> Graph | None:
    """The graph in integers wherever `stored` has its tensors' ranges, or None if nowhere."""
    if not (names := _tensors(graph)):
        return None
    ranges, means = {}, np.split(stored["means"], np.cumsum(stored["channels"]))
    probed = next(graph.values(names, voices(frontend)[-1:], frontend))
    for name, tensor in zip(names, probed, strict=True):
        errors = np.linalg.norm(stored["signatures"] - (own := _signature(tensor)), axis=1)
        errors[stored["channels"] != tensor.shape[1]] = np.inf
        if errors[best := errors.argmin()] <= _MOST_SIGNATURE_ERROR * np.linalg.norm(own):
            zero = 128 if stored["signed"][best] else 0
            step = max(stored["high"][best], 1e-6) / (255 - zero)
            ranges[name] = _Range(np.float32(step), np.uint8(zero), means[best], tensor.ndim)
    layers = [n for n in _layers(graph) if all(name in ranges for name in _around(graph, n))]
    return _Rewriter(graph, ranges).run(layers) if layers else None


def _signature(tensor: Array) -> Array:
    """The RMS of some channels, spread over all of them."""
    channels = np.linspace(0, tensor.shape[1] - 1, _SIGNATURE_CHANNELS).astype(int)
    return np.asarray(np.sqrt((tensor[0, channels].reshape(len(channels), -1) ** 2).mean(1)))


def _layers(graph: Graph) -> list[NodeProto]:
    """The large convolutions before the pooling, and sums and normalisations that lead to them."""
    chosen, read, before_pooling = [], set[str](), False
    for node in reversed(graph.nodes):
        constants = [graph.constants[name] for name in node.input if name in graph.constants]
        is_layer = len(constants) == len(node.input) - 1
        if node.op_type == "Conv" and is_layer:
            take = constants[0].size >= _LEAST_WEIGHTS.get(constants[0].ndim, np.inf)
        elif node.op_type == "BatchNormalization" and is_layer:
            take = _result(graph, node) in read
        else:
            take = node.op_type == "Add" and not constants and _result(graph, node) in read
        if take and before_pooling:
            chosen.append(node)
            read.update(node.input)
        before_pooling |= node.op_type.startswith(("Reduce", "GlobalAverage"))
    return chosen[::-1]


def _result(graph: Graph, node: NodeProto) -> str:
    """The node's output after any ReLU, which bytes that start at zero apply by themselves."""
    return str((graph.only_reader(node.output[0], "Relu") or node).output[0])


def _pieces(graph: Graph, name: str) -> list[str]:
    """The tensors that this one joins along its channels, or itself."""
    node = graph.makers.get(name)
    if node and node.op_type == "Concat" and attributes(node)["axis"] == 1:
        return [piece for joined in node.input for piece in _pieces(graph, joined)]
    return [name]


def _around(graph: Graph, layer: NodeProto) -> list[str]:
    read = [name for name in layer.input if name not in graph.constants]
    return [*(piece for name in read for piece in _pieces(graph, name)), _result(graph, layer)]


def _tensors(graph: Graph) -> list[str]:
    return [*dict.fromkeys(name for layer in _layers(graph) for name in _around(graph, layer))]


@attrs.define
class _Rewriter:
    """Gives tensors a twin in bytes, with the channels last. Unread float nodes then fall away."""

    graph: Graph
    ranges: dict[str, _Range]
    twins: dict[str, str] = attrs.Factory(dict)

    def run(self, layers: list[NodeProto]) -> Graph:
        graph, chosen = self.graph, {layer.output[0] for layer in layers}
        nodes, graph.nodes = graph.nodes, []
        for node in nodes:
            if node.output[0] in chosen:
                out = self.ranges[name := _result(graph, node)]
                make = self._sum if node.op_type == "Add" else self._convolution
                self.twins[name] = twin = make(node, out)
                twin = graph.add("Transpose", twin, perm=[0, out.rank - 1, *range(1, out.rank - 1)])
                graph.add("DequantizeLinear", twin, out.step, out.zero, name=name)
            elif node.output[0] not in self.twins:
                graph.nodes.append(node)
        return Graph(graph.part(), graph.output)

    def _twin(self, name: str) -> str:
        if name not in self.twins:
            if _pieces(self.graph, name) != [name]:
                joined = self.graph.makers[name].input
                self.twins[name] = self.graph.add("Concat", *map(self._twin, joined), axis=-1)
            else:
                own = self.ranges[name]
                twin = self.graph.add("QuantizeLinear", name, own.step, own.zero)
                order = [0, *range(2, own.rank), 1]
                self.twins[name] = self.graph.add("Transpose", twin, perm=order)
        return self.twins[name]

    def _sum(self, node: NodeProto, out: _Range) -> str:
        terms = [(self._twin(n), self.ranges[n].step, self.ranges[n].zero) for n in node.input]
        return self.graph.add(
            "QLinearAdd", *terms[0], *terms[1], out.step, out.zero, **_CONTRIBUTED
        )

    def _convolution(self, node: NodeProto, out: _Range) -> str:
        weights, bias, given = _as_convolution(self.graph, node, out.rank)
        pieces = [self.ranges[name] for name in _pieces(self.graph, node.input[0])]
        # Pieces that are joined keep their own steps, which the weights absorb.
        channels = np.hstack([np.broadcast_arrays(p.step, p.zero, p.mean) for p in pieces])
        groups = channels.reshape(3, given.get("group", 1), -1, 1)
        step, zero, mean = np.repeat(groups, len(weights) // groups.shape[1], axis=1)
        exact = weights.reshape(*weights.shape[:2], -1) * step
        # The second term keeps a channel's bias within 32 bits where its weights all but vanish.
        scales = np.maximum(
            np.abs(exact).max((1, 2)) / _LARGEST_WEIGHT, (abs(bias) + out.step) / 2**22
        )
        whole = np.round(exact / scales[:, None, None])
        # The bias takes up the mean effect of rounding the weights, and the pieces' other zeros.
        shift = (exact / scales[:, None, None] - whole) * mean / step + whole * (
            pieces[0].zero - zero
        )
        return self.graph.add(
            "QLinearConv",
            *(self._twin(node.input[0]), np.float32(1), pieces[0].zero),
            *(whole.astype(np.int8).reshape(weights.shape), scales.astype(np.float32), np.int8(0)),
            *(out.step, out.zero, np.round(bias / scales + shift.sum((1, 2))).astype(np.int32)),
            channels_last=1,
            **given | _CONTRIBUTED,
        )


def _as_convolution(
    graph: Graph, node: NodeProto, rank: int
) -> tuple[Array, Array, dict[str, Any]]:
    """Weights, bias and attributes. A batch normalisation is a convolution of each channel."""
    first, *others = (graph.constants[name].astype(float) for name in node.input[1:])
    if node.op_type == "Conv":
        return first, others[0] if others else np.zeros(len(first)), attributes(node)
    offset, mean, variance = others
    gain = first / np.sqrt(variance + attributes(node).get("epsilon", 1e-5))
    return gain.reshape(-1, *[1] * (rank - 1)), offset - gain * mean, {"group": len(gain)}
