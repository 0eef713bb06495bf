"""A vector of LANE_COUNT float32 values for Numba kernels, which LLVM maps to the processor's registers.

Numba's own vectorizer cannot keep a tile of a matrix product in registers. Vectors support + - * /, also
with a scalar. No access is bounds-checked, and the last axis of an array must be contiguous.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from auricle.arraytypes import FloatArray

LANE_COUNT = 16
_FLOATS = ir.VectorType(ir.FloatType(), LANE_COUNT)
_INTEGERS = ir.VectorType(ir.IntType(32), LANE_COUNT)
_FLAGS = ("contract", "reassoc", "nnan", "nsz")
# Polynomial for 2^x on [-0.5, 0.5], highest power first. The relative error is below 3e-7.
_EXP2_COEFFICIENTS = (1.3400432e-3, 9.6760367e-3, 5.5503272e-2, 0.24022107, 0.69314719, 1.0)


class _VectorType(types.Type):
    """Numba's type of a vector."""


_VECTOR: Any = _VectorType("float_vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def allocate(*shape: int) -> FloatArray:
    """Return float32 zeros of `shape`, aligned so that no vector straddles two cache lines."""
    size = math.prod(shape)
    memory = np.zeros(size + LANE_COUNT, np.float32)
    start = -memory.ctypes.data // memory.itemsize % LANE_COUNT
    return memory[start : start + size].reshape(shape)


def pad_points(values: FloatArray) -> FloatArray:
    """Return an aligned copy of `values`, with zeros that fill the last axis to whole vectors."""
    padded = allocate(*values.shape[:-1], values.shape[-1] + -values.shape[-1] % LANE_COUNT)
    padded[..., : values.shape[-1]] = values
    return padded


def _to_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _VECTOR:
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first_lane = builder.insert_element(_FLOATS(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first_lane, first_lane, _INTEGERS(None))


def _get_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    indices = [
        context.cast(builder, index, kind, types.intp)
        for index, kind in zip(cgutils.unpack_tuple(builder, arguments[1]), index_type)
    ]
    return cgutils.get_item_pointer(context, builder, array_type, array, indices)


def _call_llvm(builder: Any, name: str, result_type: Any, arguments: list[Any]) -> Any:
    function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}.v{LANE_COUNT}f32")
    return builder.call(function, arguments, fastmath=_FLAGS)


def _define_operation(emit: Any, result: Any = _VECTOR) -> tuple[Any, Any]:
    """Return the unary and the binary intrinsic for `emit`, which takes a builder and vectors."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(
            builder, *(_to_vector(context, builder, *pair) for pair in zip(arguments, signature.args))
        )

    return (
        intrinsic(lambda _, value: (result(value), generate)),
        intrinsic(lambda _, first, second: (result(first, second), generate)),
    )


def _type_load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_pointer(context, builder, signature, arguments)
        return builder.load(builder.bitcast(pointer, _FLOATS.as_pointer()), align=4)

    return _VECTOR(array, index), generate


def _type_load_scalar(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_pointer(context, builder, signature, arguments))

    return array.dtype(array, index), generate


def _type_store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _get_pointer(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(pointer, _FLOATS.as_pointer()), align=4)

    return types.void(array, index, _VECTOR), generate


def _emit_maximum(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _emit_is_greater(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), _FLOATS(1.0), _FLOATS(0.0))


def _emit_exp(builder: Any, exponent: Any) -> Any:
    """Split the exponent to base 2 into an integer, which goes to the exponent bits, and a remainder."""
    exponent = _emit_maximum(builder, builder.fmul(exponent, _FLOATS(1.4426950408889634)), _FLOATS(-100.0))
    integer = _call_llvm(builder, "rint", _FLOATS, [exponent])
    remainder = builder.fsub(exponent, integer)
    result = _FLOATS(_EXP2_COEFFICIENTS[0])
    for coefficient in _EXP2_COEFFICIENTS[1:]:
        result = _call_llvm(builder, "fmuladd", _FLOATS, [result, remainder, _FLOATS(coefficient)])
    exponent_bits = builder.shl(builder.fptosi(integer, _INTEGERS), _INTEGERS(23))
    return builder.bitcast(builder.add(builder.bitcast(result, _INTEGERS), exponent_bits), _FLOATS)


def _emit_reduction(name: str, *initial: Any) -> Any:
    return lambda builder, vector: _call_llvm(
        builder, f"vector.reduce.{name}", ir.FloatType(), [*initial, vector]
    )


def _register_operator(function: Any, instruction: str) -> None:
    """Define `function` for two vectors, and for a vector and a scalar in either order."""

    def type_call(_: Any) -> Any:
        return lambda first, second: _VECTOR if _VECTOR in (first, second) else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = (_to_vector(context, builder, *pair) for pair in zip(arguments, signature.args))
        return getattr(builder, instruction)(*operands, flags=["contract"])

    type_callable(function)(type_call)
    for kind in (types.Number, types.Boolean):
        lower_builtin(function, _VECTOR, kind)(generate)
        lower_builtin(function, kind, _VECTOR)(generate)
    lower_builtin(function, _VECTOR, _VECTOR)(generate)


load: Any = intrinsic(_type_load)  # load(array, index): the vector that starts at the tuple `index`.
load_scalar: Any = intrinsic(_type_load_scalar)  # array[index], without support for negative indices.
store: Any = intrinsic(_type_store)  # store(array, index, vector)
broadcast = _define_operation(lambda _, vector: vector)[0]
maximum = _define_operation(_emit_maximum)[1]
is_greater = _define_operation(_emit_is_greater)[1]  # 1 or 0 in each lane.
exp = _define_operation(_emit_exp)[0]  # The argument must be below 88. The result is at least 2^-100.
sqrt = _define_operation(lambda builder, vector: _call_llvm(builder, "sqrt", _FLOATS, [vector]))[0]
reduce_sum = _define_operation(_emit_reduction("fadd", ir.FloatType()(0)), types.float32)[0]
reduce_max = _define_operation(_emit_reduction("fmax"), types.float32)[0]
for _function, _instruction in (
    (operator.add, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
):
    _register_operator(_function, _instruction)
