"""Writes an ONNX graph, streaming its weights to a file beside it."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

Array = NDArray[Any]
Operand = str | Array | np.generic
WEIGHTS = "weights.bin"
ALIGNMENT = 4096
CONTRIB = "com.microsoft"


class Graph:
    """Builds a graph. Operators take and return values' names; an array becomes a constant."""

    def __init__(self, weights: BinaryIO, weight_limit: int | None) -> None:
        """`weight_limit` is the largest int8 weight, or None to stay in float32."""
        self._weights = weights
        self.weight_limit = weight_limit
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def op(self, kind: str, *inputs: Operand, **attributes: Any) -> str:
        name = f"{kind}{len(self._nodes)}"
        known = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self._nodes.append(helper.make_node(kind, known, [name], **attributes))
        return name

    def each(self, kind: str, *inputs: Operand, axis: int, **attributes: Any) -> str:
        """Apply an operator to the members of ONNX sequences, and join the results."""
        names = [f"member{len(self._nodes)}.{place}" for place in range(len(inputs) + 1)]
        *members, result = (
            helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in names
        )
        node = helper.make_node(kind, names[:-1], names[-1:], **attributes)
        body = helper.make_graph([node], "each", members, [result])
        return self.op("ConcatFromSequence", self.op("SequenceMap", *inputs, body=body), axis=axis)

    def constant(self, value: Array | np.generic) -> str:
        array = np.asarray(value)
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
        for key, entry in {"location": WEIGHTS, "offset": offset, "length": array.nbytes}.items():
            tensor.external_data.add(key=key, value=str(entry))
        self._constants.append(tensor)
        return name

    def products(self, rows: str, *weights: Array, floor: float | None = None) -> list[str]:
        """`rows @ weight.T` for each weight. `floor` is a value near 0 that no input is below.

        In int8 every row has a scale of its own, so that no row affects another's result.
        """
        if self.weight_limit is None:
            return [self.op("MatMul", rows, weight.T) for weight in weights]
        if floor is None:
            zero = 128
            step = self.op("Mul", self._largest(self.op("Abs", rows)), np.float32(1 / 127))
        else:
            zero = 16
            step = self.op("Mul", self._largest(rows), np.float32(1 / (255 - zero)))
            step = self.op("Max", step, np.float32(-floor / zero))
        steps = self.op("Reshape", step, ints(-1))
        zeros = self.op("Expand", np.uint8(zero), self.op("Shape", steps))
        whole = self.op("QuantizeLinear", rows, steps, zeros, axis=1)
        results = []
        for weight in weights:
            scale = np.maximum(np.abs(weight).max(axis=1), 1e-12) / self.weight_limit
            rounded = np.rint(weight.T / scale).astype(np.int8)
            operands = (whole, rounded, step, scale, np.uint8(zero))
            results.append(self.op("MatMulIntegerToFloat", *operands, domain=CONTRIB))
        return results

    def linear(self, rows: str, weight: Array, bias: Array, *, floor: float | None = None) -> str:
        return self.op("Add", *self.products(rows, weight, floor=floor), bias)

    def _largest(self, rows: str) -> str:
        return self.op("ReduceMax", rows, ints(-1))

    def save(self, path: Path, inputs: dict[str, list[int | str]], output: str) -> None:
        """Write the graph. `inputs` gives the name and shape of each int64 input."""
        graph = helper.make_graph(
            self._nodes,
            "encoder",
            [helper.make_tensor_value_info(n, TensorProto.INT64, inputs[n]) for n in inputs],
            [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)],
            self._constants,
        )
        versions = [helper.make_opsetid("", 23), helper.make_opsetid(CONTRIB, 1)]
        model = ModelProto(ir_version=11, graph=graph, opset_import=versions)
        path.write_bytes(model.SerializeToString())


def ints(*values: int) -> Array:
    return np.array(values, np.int64)
