"""Reads and edits ONNX graphs. Importing it is slow, so it is imported only to prepare one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from fusionkit import Array
from fusionkit_plugins.networks.sessions import feeds, optimised, start


class Graph:
    """The nodes that one output needs, in order, and their constants. New nodes go to `nodes`."""

    def __init__(self, model: onnx.ModelProto, output: str) -> None:
        self.model, self.output = model, output
        self.constants = {t.name: numpy_helper.to_array(t) for t in model.graph.initializer}
        self.inputs = [value for value in model.graph.input if value.name not in self.constants]
        self.nodes = _needed(model.graph.node, [output], set())
        self.makers = {name: node for node in self.nodes for name in node.output}
        self.readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in node.input:
                self.readers[name].append(node)
        self._added = 0

    @classmethod
    def read(cls, path: Path, output: str) -> "Graph":
        """The graph with its constants folded, which evens out how it was exported."""
        whole = onnx.load(path, "protobuf").SerializeToString()
        return cls(onnx.load_from_string(optimised(whole, "ENABLE_BASIC")), output)

    def only_reader(self, name: str, *kinds: str) -> NodeProto | None:
        """The node that alone reads this tensor, if it is of one of these kinds."""
        readers = self.readers[name]
        alone = len(readers) == 1 and name != self.output
        return readers[0] if alone and readers[0].op_type in kinds else None

    def add(self, kind: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """Appends a node, whose inputs are names or constants. Returns its output's name."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        name = name or self._new_name()
        self.nodes.append(helper.make_node(kind, names, [name], **attributes))
        return name

    def _constant(self, value: Any) -> str:
        self.constants[name := self._new_name()] = np.asarray(value)
        return name

    def _new_name(self) -> str:
        while True:
            self._added += 1
            name = f"fusionkit:{self._added}"
            if name not in self.makers and name not in self.constants:
                return name

    def part(self, outputs: Iterable[str] = (), source: str = "") -> onnx.ModelProto:
        """A model that gives these tensors, from the tensor `source` or from the inputs."""
        names = [*outputs] or [self.output]
        nodes = _needed(self.nodes, names, {source})
        used = dict.fromkeys(name for node in nodes for name in node.input)
        constants = [
            numpy_helper.from_array(self.constants[n], n) for n in used if n in self.constants
        ]
        inputs = (
            [helper.make_tensor_value_info(source, onnx.TensorProto.FLOAT, None)]
            if source
            else self.inputs
        )
        graph = helper.make_graph(
            nodes, "network", inputs, [onnx.ValueInfoProto(name=name) for name in names], constants
        )
        versions = {"com.microsoft": 1} | {o.domain: o.version for o in self.model.opset_import}
        opsets = [helper.make_opsetid(*version) for version in versions.items()]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=max(self.model.ir_version, 4)
        )

    def values(
        self, names: list[str], inputs: Iterable[Array], frontend: str
    ) -> Iterator[list[Array]]:
        """What these tensors hold for each input."""
        session = start(self.part(names).SerializeToString())
        return (session.run(names, feeds(session, frames[None], frontend)) for frames in inputs)

    def bottlenecks(self) -> list[str]:
        """The tensors through which alone all that follows depends on the inputs, in order."""
        last_read = {name: place for place, node in enumerate(self.nodes) for name in node.input}
        live, found = {value.name for value in self.inputs}, list[str]()
        for place, node in enumerate(self.nodes):
            if live.intersection(node.input):
                live = {name for name in (*live, *node.output) if last_read.get(name, -1) > place}
                found += live if len(live) == 1 else []
        return found


def attributes(node: NodeProto) -> dict[str, Any]:
    return {found.name: helper.get_attribute_value(found) for found in node.attribute}


def _needed(nodes: Iterable[NodeProto], outputs: list[str], given: set[str]) -> list[NodeProto]:
    wanted, found = set(outputs), []
    for node in reversed([*nodes]):
        if wanted.intersection(node.output) - given:
            found.append(node)
            wanted.update(node.input)
    return found[::-1]
