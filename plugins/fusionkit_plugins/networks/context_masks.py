"""Computes CAM++'s context masks once for each segment, where its exports do so for each frame.

A mask is a few pointwise layers on the mean of all frames plus the mean of the frame's segment.
The result is the same, for a third of the nodes.
"""

import numpy as np
from onnx import NodeProto, TensorProto

from fusionkit_plugins.networks.graphs import Graph, attributes

_REPEATING = ("Slice", "Reshape", "Expand", "Unsqueeze")


def with_segment_masks(graph: Graph) -> Graph:
    """The graph with each such mask rewritten. It assumes that all have the same frame rate."""
    nodes, graph.nodes = graph.nodes, []
    matrices, rewritten = dict[int, tuple[str, str]](), set[str]()
    for node in nodes:
        if rewritten.intersection(node.output):
            continue
        if not (found := _context(graph, node)):
            graph.nodes.append(node)
            continue
        frames, length = found
        if length not in matrices:
            matrices[length] = _matrices(graph, frames, length)
        averaging, repeating = matrices[length]
        by_frame = graph.add("Transpose", frames, perm=[0, 2, 1])
        value = graph.add("Transpose", graph.add("MatMul", averaging, by_frame), perm=[0, 2, 1])
        name = node.output[0]
        while (layer := graph.only_reader(name, "Conv", "Relu", "Sigmoid")) and _pointwise(
            graph, layer
        ):
            value = graph.add(layer.op_type, value, *layer.input[1:], **attributes(layer))
            rewritten.add(name := layer.output[0])
        graph.add("MatMul", value, repeating, name=name)
    return Graph(graph.part(), graph.output)


def _context(graph: Graph, node: NodeProto) -> tuple[str, int] | None:
    """For the sum of the two means: the tensor that they are of, and a segment's length."""
    if node.op_type != "Add":
        return None
    mean, pool = (graph.makers.get(name) for name in node.input)
    while pool and pool.op_type in _REPEATING:
        pool = graph.makers.get(pool.input[0])
    if not (mean and pool and mean.op_type == "ReduceMean" and pool.op_type == "AveragePool"):
        return None
    kernel = attributes(pool)["kernel_shape"]
    fits = mean.input[0] == pool.input[0] and attributes(pool).get("strides") == kernel
    return (mean.input[0], kernel[0]) if fits and len(kernel) == 1 else None


def _pointwise(graph: Graph, node: NodeProto) -> bool:
    if node.op_type != "Conv":
        return True
    weights, given = graph.constants.get(node.input[1]), attributes(node)
    plain = not any(given.get("pads", ())) and given.get("strides", [1]) == [1]
    return weights is not None and weights.shape[2:] == (1,) and plain


def _matrices(graph: Graph, frames: str, length: int) -> tuple[str, str]:
    """Segments × frames: weights that give the sum of both means, and ones within each segment."""
    add, zero, one, step = graph.add, np.float32(0), np.float32(1), np.float32(length)
    count = add("Cast", add("Gather", add("Shape", frames), np.int64(2)), to=TensorProto.FLOAT)
    starts = add("Reshape", add("Range", zero, count, step), np.array([-1, 1], np.int64))
    time = add("Range", zero, count, one)
    within = add(
        "And", add("Not", add("Less", time, starts)), add("Less", time, add("Add", starts, step))
    )
    ones = add("Cast", within, to=TensorProto.FLOAT)
    lengths = add("Min", add("Sub", count, starts), step)
    return add("Add", add("Div", ones, lengths), add("Div", one, count)), ones
