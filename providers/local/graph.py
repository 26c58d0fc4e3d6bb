"""Writes an ONNX graph, streaming its weights to a file beside it."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

Array = NDArray[Any]
WEIGHTS = "weights.bin"
ALIGNMENT = 4096
CONTRIB = "com.microsoft"


class Graph:
    """Values are known by name. An array among an operator's inputs becomes a constant."""

    def __init__(self, weights: BinaryIO, weight_limit: int | None) -> None:
        """`weight_limit` is the largest int8 weight, or None to stay in float32."""
        self._weights = weights
        self.weight_limit = weight_limit
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def op(self, kind: str, *inputs: str | Array, **attributes: Any) -> str:
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, outputs: int, *inputs: str | Array, **attributes: Any) -> list[str]:
        names = [f"{kind}{len(self._nodes)}.{output}" for output in range(outputs)]
        known = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self._nodes.append(helper.make_node(kind, known, names, **attributes))
        return names

    def constant(self, array: Array) -> str:
        name = f"constant{len(self._constants)}"
        if array.nbytes < ALIGNMENT:
            self._constants.append(numpy_helper.from_array(array, name))
            return name
        offset = self._weights.seek(-self._weights.tell() % ALIGNMENT, 1)
        self._weights.write(np.ascontiguousarray(array).data)
        tensor = TensorProto(
            name=name,
            dims=array.shape,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=TensorProto.EXTERNAL,
        )
        for key, value in {"location": WEIGHTS, "offset": offset, "length": array.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        self._constants.append(tensor)
        return name

    def linear(self, rows: str, weight: Array, bias: Array, *, exact: bool = False) -> str:
        """`rows @ weight.T + bias`, in int8 with a scale for each output unless `exact`."""
        if exact or self.weight_limit is None:
            return self.op("Add", self.op("MatMul", rows, weight.T), bias)
        scale = np.maximum(np.abs(weight).max(axis=1), 1e-12) / self.weight_limit
        whole = np.rint(weight.T / scale).astype(np.int8)
        return self.op("DynamicQuantizeMatMul", rows, whole, scale, "", bias, domain=CONTRIB)

    def save(self, path: Path, inputs: list[str], output: str) -> None:
        """The inputs are whole numbers shaped [1, tokens]."""
        graph = helper.make_graph(
            self._nodes,
            "encoder",
            [helper.make_tensor_value_info(n, TensorProto.INT64, [1, "tokens"]) for n in inputs],
            [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)],
            self._constants,
        )
        versions = [helper.make_opsetid("", 20), helper.make_opsetid(CONTRIB, 1)]
        model = ModelProto(ir_version=10, graph=graph, opset_import=versions)
        path.write_bytes(model.SerializeToString())


def ints(*values: int) -> Array:
    return np.array(values, np.int64)
