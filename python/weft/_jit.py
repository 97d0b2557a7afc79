"""`weft.jit`: tracing a Python function into a program. Warm calls never leave the C++ base class."""

import functools
import inspect
import itertools
import os
import types
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from . import _core, _trace
from ._tensor import Size, Tensor, from_handle, to_handle

Traced = tuple[_core.Program | _core.Prepared, Any, list[Any]]
F = TypeVar("F", bound=Callable[..., Any])


def _positional_names(function: Callable[..., Any]) -> Iterator[str]:
    code = getattr(inspect.unwrap(function), "__code__", None)
    declared = code.co_varnames[inspect.ismethod(function) : code.co_argcount] if code else ()
    return itertools.chain(declared, itertools.repeat("x"))


class Compiled(_core.Dispatcher):
    """Something that runs as Weft kernels, and can show how."""

    _trims = True

    if TYPE_CHECKING:

        def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

    def _prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return args, kwargs

    def _trim(self, array: Any, shape: list[int]) -> Any:
        """The start of a padded result. A small one is copied, so that it does not keep the whole buffer alive."""
        start = array.start(shape) if isinstance(array, _core.Array) else array[tuple(map(slice, shape))]
        return start if tuple(shape[1:]) == array.shape[1:] and 4 * shape[0] >= array.shape[0] else _copy(start)

    def mlir(self, *args: Any, **kwargs: Any) -> str:
        """The program for these arguments, as text that `weft run` and `weft.parse` take."""
        args, kwargs = self._prepare(args, kwargs)
        return self.program_for(*args, **kwargs).text

    def explain(self, *args: Any, target: str = "", **kwargs: Any) -> _core.Report:
        """The kernels for these arguments, and where fusion stopped. `target` may name a GPU that is not here."""
        args, kwargs = self._prepare(args, kwargs)
        return self.report_for(target, *args, **kwargs)

    def dump(self, *args: Any, stage: str = "fused", target: str = "", **kwargs: Any) -> str:
        """One stage of compilation: input, simplified, fused, kernel, llvm, ptx or asm."""
        args, kwargs = self._prepare(args, kwargs)
        return self.stage_for(stage, target, *args, **kwargs)

    def save_call(self, folder: str | os.PathLike[str], /, *args: Any, **kwargs: Any) -> Path:
        """Writes the program and these arguments into a folder, and returns the file that `weft run` repeats."""
        args, kwargs = self._prepare(args, kwargs)
        return self.call_saved_in(Path(folder), *args, **kwargs)

    def interpret(self, *args: Any, **kwargs: Any) -> Any:
        """Runs the reference interpreter instead of kernels. It is slow, and takes CPU arrays."""
        args, kwargs = self._prepare(args, kwargs)
        return self.run_interpreter(*args, **kwargs)


class _Static:
    """Hides an argument from the dispatcher, which then tells calls apart by its value."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._leaves: list[Any] = []
        self._form = _core.map_tree(value, self._note)

    def _note(self, leaf: Any) -> type:
        if _core.is_array(leaf):
            raise _trace.refuse("an array cannot be a static argument")
        # The text tells 0.0 from -0.0, and makes a NaN equal itself.
        self._leaves.append(repr(leaf) if isinstance(leaf, float | complex) else leaf)
        return type(leaf)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Static) and (self._form, self._leaves) == (other._form, other._leaves)

    __hash__ = None  # type: ignore[assignment]


def _reveal(value: Any) -> Any:
    return value.value if isinstance(value, _Static) else value


class Function(Compiled):
    """A Python function that is traced once for each kind of call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self._inline = function
        functools.update_wrapper(self, function, updated=())

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str:
        return str(self.__dict__["__qualname__"])

    def _trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Traced:
        results: list[_core.Tensor] = []
        with _trace.Trace(getattr(self._inline, "__name__", "function").strip("<>")) as trace:

            def enter(name: str, value: Any) -> Any:
                def leaf(item: Any) -> Any:
                    if isinstance(item, Tensor | Size):
                        raise _trace.refuse("a traced value was used outside the function that made it")
                    handle = trace.builder.input(name, item)
                    return _reveal(item) if handle is None else from_handle(handle)

                return _core.map_tree(value, leaf)

            def leave(item: Any) -> Any:
                if not isinstance(item, Tensor | Size) and not _core.is_array(item):
                    return item
                handle = to_handle(item)
                argument = handle.as_argument()
                if argument is not None:
                    return _core.Slot(argument, True)
                results.append(handle)
                return _core.Slot(len(results) - 1, False)

            positional = [
                enter(name, value) for name, value in zip(_positional_names(self._inline), args, strict=False)
            ]
            named = {name: enter(name, value) for name, value in kwargs.items()}
            tree = _core.map_tree(self._inline(*positional, **named), leave)
            return trace.builder.finish(results), tree, trace.captured()


_copy = Function(Tensor.copy)


class _WithStatics(Function):
    def __init__(self, function: Callable[..., Any], static: set[str]) -> None:
        super().__init__(function)
        self._static = static
        parameters = inspect.signature(function).parameters
        self._names = [name for name, each in parameters.items() if each.kind <= each.POSITIONAL_OR_KEYWORD]
        if unknown := static - parameters.keys():
            raise _trace.refuse(
                f"static names {', '.join(sorted(unknown))}, but the parameters are {', '.join(parameters)}"
            )

    def _prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        def hide(name: str, value: Any) -> Any:
            return _Static(value) if name in self._static and not _trace.is_tracing() else value

        hidden = (*map(hide, self._names, args), *args[len(self._names) :])
        return hidden, {name: hide(name, value) for name, value in kwargs.items()}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = self._prepare(args, kwargs)
        return super().__call__(*args, **kwargs)


@overload
def jit(function: Callable[..., Any], /, *, static: str | Iterable[str] = (), trim: bool = True) -> Function: ...
@overload
def jit(*, static: str | Iterable[str] = (), trim: bool = True) -> Callable[[Callable[..., Any]], Function]: ...
def jit(function: Callable[..., Any] | None = None, /, *, static: str | Iterable[str] = (), trim: bool = True) -> Any:
    """Compiles a function of arrays and numbers, nested in tuples, lists and dicts as you like.

    Arrays may be NumPy's, PyTorch's, CuPy's or JAX's, and results are of the same kind. New sizes and new numbers do
    not compile again. The parameters named in `static` reach the function as plain Python values, and each new value
    is traced afresh, as is each new value of anything that is not an array or a number.

    A result whose size depends on data, such as `x[x > 0]`, makes the call wait for that size. With `trim=False` it
    does not: the result has its largest possible size, and only its start is set. Return its `shape[0]` too.
    """
    if function is None:
        return functools.partial(jit, static=static, trim=trim)
    names = {static} if isinstance(static, str) else set(static)
    compiled = _WithStatics(function, names) if names else Function(function)
    compiled._trims = trim
    return compiled


def op(function: F) -> F:
    """Makes an op that also works outside `jit`, where it compiles and runs at once."""
    return cast(F, Function(function))


def located_op(function: F) -> F:
    """An op whose kernel can report bad data. It is traced for each line that calls it, to name the right one."""

    @functools.wraps(function)
    def at(*args: Any, _line: str, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    compiled = Function(at)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return compiled(*args, _line=str(_trace.caller()), **kwargs)

    return cast(F, call)
