"""Short vectors for kernels: a value of several lanes, which each operation treats at once.

The compiler maps them to whatever vector instructions the processor has. Lanes take arithmetic, bitwise and comparison
operators, `abs`, and two-argument `min` and `max`. A plain number beside lanes is cast to their type, so nothing widens
unasked. An array is addressed by the offset of an element from its first, whatever its shape, and with no bounds check.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Lanes = Any
_INDEX = ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"{dtype}x{count}")


def _model(manager: Any, kind: _LanesType) -> Any:
    return models.PrimitiveModel(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.count))


register_model(_LanesType)(_model)


def _operation(define: Callable[..., Any]) -> Callable[..., Any]:
    """`define` takes the arguments' types, and returns the result's type and a function that emits the instructions."""

    def typer(_: Any, *kinds: Any) -> Any:
        result, emit = define(*kinds[0])

        def lower(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            return emit(_Emitter(context, builder), *cgutils.unpack_tuple(builder, packed[0]))

        return result(*kinds), lower

    def packing(context: Any, *kinds: Any) -> Any:
        return typer(context, types.StarArgTuple.from_types(kinds))

    packing.__name__, packing.__doc__ = define.__name__, define.__doc__
    operation: Callable[..., Any] = intrinsic(prefer_literal=True)(packing)
    return operation


class _Emitter:
    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def type_of(self, kind: Any) -> Any:
        return self.context.get_value_type(kind)

    def spread(self, value: Any, given: Any, kind: _LanesType) -> Any:
        """A value as lanes of this kind."""
        if isinstance(given, _LanesType):
            return value
        empty = self.type_of(kind)(ir.Undefined)
        first = self.builder.insert_element(empty, self.context.cast(self.builder, value, given, kind.dtype), _INDEX(0))
        return self.builder.shuffle_vector(first, empty, ir.VectorType(_INDEX, kind.count)(None))

    def address(self, array: Any, array_kind: Any, at: Any, at_kind: Any) -> Any:
        if array_kind.layout != "C":
            raise TypeError(f"{array_kind} is not contiguous")
        data = self.context.make_array(array_kind)(self.context, self.builder, array).data
        return self.builder.gep(data, [self.context.cast(self.builder, at, at_kind, types.intp)])

    def call(self, name: str, kind: Any, result: Any, *values: Any) -> Any:
        """Calls the version of one of LLVM's own functions that is for this kind of value."""
        count, dtype = (f"v{kind.count}", kind.dtype) if isinstance(kind, _LanesType) else ("", kind)
        suffix = f"{count}{'f' if _is_float(kind) else 'i'}{dtype.bitwidth}"
        signature = ir.FunctionType(result, [value.type for value in values])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}.{suffix}")
        return self.builder.call(function, values)

    def compare(self, symbol: str, kind: _LanesType, a: Any, b: Any) -> Any:
        if _is_float(kind):
            return self.builder.fcmp_ordered(symbol, a, b)
        return (self.builder.icmp_signed if kind.dtype.signed else self.builder.icmp_unsigned)(symbol, a, b)


def _is_float(kind: Any) -> bool:
    return isinstance(getattr(kind, "dtype", kind), types.Float)


def _lanes_among(*kinds: Any) -> Any:
    """The one type of the lanes among these, or None."""
    found = {kind for kind in kinds if isinstance(kind, _LanesType)}
    return found.pop() if len(found) == 1 else None


def _binary(functions: list[Any], emit: Callable[[_Emitter, Any, Any, Any], Any], *, compares: bool = False) -> None:
    def typer(a: Any, b: Any) -> Any:
        kind = _lanes_among(a, b)
        return _LanesType(types.boolean, kind.count) if kind and compares else kind

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        out, kind = _Emitter(context, builder), _lanes_among(*signature.args)
        return emit(out, kind, *(out.spread(*each, kind) for each in zip(values, signature.args, strict=True)))

    for function in functions:
        type_callable(function)(lambda _: typer)
        for pair in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
            lower_builtin(function, *pair)(lower)


def _arithmetic(name: str, instruction: Callable[[Any], str]) -> None:
    functions = [getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")]
    _binary(functions, lambda out, kind, a, b: getattr(out.builder, instruction(kind))(a, b))


def _comparison(function: Any, symbol: str) -> None:
    _binary([function], lambda out, kind, a, b: out.compare(symbol, kind, a, b), compares=True)


_arithmetic("add", lambda kind: "fadd" if _is_float(kind) else "add")
_arithmetic("sub", lambda kind: "fsub" if _is_float(kind) else "sub")
_arithmetic("mul", lambda kind: "fmul" if _is_float(kind) else "mul")
_arithmetic("truediv", lambda _: "fdiv")
_arithmetic("and", lambda _: "and_")
_arithmetic("or", lambda _: "or_")
_arithmetic("xor", lambda _: "xor")
_arithmetic("lshift", lambda _: "shl")
_arithmetic("rshift", lambda kind: "ashr" if kind.dtype.signed else "lshr")
_comparison(operator.lt, "<")
_comparison(operator.le, "<=")
_comparison(operator.gt, ">")
_comparison(operator.ge, ">=")
_binary([min], lambda out, kind, a, b: out.builder.select(out.compare("<", kind, a, b), a, b))
_binary([max], lambda out, kind, a, b: out.builder.select(out.compare(">", kind, a, b), a, b))
type_callable(abs)(lambda _: lambda value: _lanes_among(value))
lower_builtin(abs, _LanesType)(
    lambda context, builder, signature, values: _Emitter(context, builder).call(
        "fabs", signature.args[0], values[0].type, *values
    )
)


@_operation
def load(array: Any, at: Any, count: Any) -> Any:
    """`count` elements from the offset `at`. The count must be a constant."""
    kind = _LanesType(array.dtype, count.literal_value)

    def emit(out: _Emitter, values: Any, offset: Any, _: Any) -> Any:
        address = out.builder.bitcast(out.address(values, array, offset, at), out.type_of(kind).as_pointer())
        return out.builder.load(address, align=1)

    return kind, emit


@_operation
def store(array: Any, at: Any, value: Any) -> Any:
    if value.dtype != array.dtype:
        raise TypeError(f"{value} does not go into {array}")

    def emit(out: _Emitter, values: Any, offset: Any, lanes: Any) -> Any:
        address = out.builder.bitcast(out.address(values, array, offset, at), lanes.type.as_pointer())
        out.builder.store(lanes, address, align=1)
        return out.context.get_dummy_value()

    return types.none, emit


@_operation
def gather(array: Any, at: Any, dtype: Any) -> Any:
    """For each lane of offsets, the value of this type that starts there. A wider type spans several elements."""
    kind = _LanesType(dtype.instance_type, at.count)

    def emit(out: _Emitter, values: Any, offsets: Any, _: Any) -> Any:
        builder, result = out.builder, out.type_of(kind)(ir.Undefined)
        for lane in map(_INDEX, range(at.count)):
            address = out.address(values, array, builder.extract_element(offsets, lane), at.dtype)
            value = builder.load(builder.bitcast(address, out.type_of(kind.dtype).as_pointer()), align=1)
            result = builder.insert_element(result, value, lane)
        return result

    return kind, emit


@_operation
def prefetch(array: Any, at: Any) -> Any:
    """Asks for an element ahead of its use, so that waits for memory overlap. Any offset is harmless."""

    def emit(out: _Emitter, values: Any, offset: Any) -> Any:
        address = out.builder.bitcast(out.address(values, array, offset, at), cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(out.builder.module, signature, "llvm.prefetch.p0")
        out.builder.call(function, [address, _INDEX(0), _INDEX(3), _INDEX(1)])
        return out.context.get_dummy_value()

    return types.none, emit


@_operation
def full(value: Any, count: Any) -> Any:
    kind = _LanesType(types.unliteral(value), count.literal_value)
    return kind, lambda out, number, _: out.spread(number, value, kind)


@_operation
def convert(value: Any, dtype: Any) -> Any:
    """The same numbers in another type. Fractions are cut off."""
    source, kind = value.dtype, _LanesType(dtype.instance_type, value.count)
    if _is_float(source) or _is_float(kind):
        instruction = "fptosi" if _is_float(source) else "sitofp" if source.signed else "uitofp"
    elif source.bitwidth < kind.dtype.bitwidth:
        instruction = "sext" if source.signed else "zext"
    else:
        instruction = "trunc"
    return kind, lambda out, lanes, _: getattr(out.builder, instruction)(lanes, out.type_of(kind))


@_operation
def reinterpret(value: Any, dtype: Any) -> Any:
    """The same bits as another type of the same width."""
    kind = _LanesType(dtype.instance_type, value.count)
    return kind, lambda out, lanes, _: out.builder.bitcast(lanes, out.type_of(kind))


@_operation
def where(mask: Any, yes: Any, no: Any) -> Any:
    kind = _lanes_among(yes, no)
    return kind, lambda out, which, a, b: out.builder.select(which, out.spread(a, yes, kind), out.spread(b, no, kind))


@_operation
def bits(mask: Any) -> Any:
    """A comparison as a number, with the first lane in the lowest bit."""

    def emit(out: _Emitter, lanes: Any) -> Any:
        return out.builder.zext(out.builder.bitcast(lanes, ir.IntType(mask.count)), ir.IntType(64))

    return types.int64, emit


@_operation
def popcount(value: Any) -> Any:
    """The number of set bits, in each lane or in a plain integer."""
    return value, lambda out, number: out.call("ctpop", value, number.type, number)


@_operation
def lowest_bit(value: Any) -> Any:
    """The place of the lowest set bit of a plain integer."""
    return value, lambda out, number: out.call("cttz", value, number.type, number, cgutils.false_bit)


@_operation
def sqrt(value: Any) -> Any:
    return value, lambda out, lanes: out.call("sqrt", value, lanes.type, lanes)


@_operation
def total(value: Any) -> Any:
    """The sum of lanes of floats."""

    def emit(out: _Emitter, lanes: Any) -> Any:
        call = out.call("vector.reduce.fadd", value, lanes.type.element, lanes.type.element(-0.0), lanes)
        call.fastmath.add("reassoc")
        return call

    return value.dtype, emit
