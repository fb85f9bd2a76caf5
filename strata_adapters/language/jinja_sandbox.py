"""Runs Jinja with no access to Python or to files, and stops a template that runs away.

Importing this module imports jinja2, which is slow: do it only for text that holds a tag.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from functools import wraps
from traceback import walk_tb
from types import CodeType
from typing import Any, TypeVar

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, UndefinedError, nodes
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from strata_adapters.errors import Position, ProjectError, did_you_mean
from strata_adapters.language.declarations import Text
from strata_adapters.language.macros import Macros
from strata_adapters.language.sql_block import RAW_HINT

T = TypeVar("T")

_LONGEST = 4_000_000
_MOST_TAGS = 10_000
_MOST_STEPS = 200_000
# All the values of one rendering together, in characters. An item of a list takes far longer to handle than one.
_MOST_WORK, _WORK_PER_ITEM = 200_000_000, 50
_MOST_BITS = 4096
_WIDEST = 10_000
# Filters and string methods that allocate as much as a number tells them to.
_PADDERS = frozenset({"batch", "center", "expandtabs", "indent", "ljust", "rjust", "round", "slice", "zfill"})
_FIELD = re.compile(r"%(?:\([^()]*+\))?[-#+ \d.*]++|\{[^{}:]*+:[^}]{0,80}")
_FILENAME = "<template>"
_DBT_ONLY = ("config", "is_incremental", "this")


def run_template(
    text: Text,
    functions: Mapping[str, Callable[..., object]],
    filters: Mapping[str, Callable[..., object]],
    macros: Macros | None = None,
) -> str:
    """The rendered text. Whatever goes wrong is a ProjectError at its place in the file, or in a macro's."""
    sandbox = _Sandbox()
    if macros:
        sandbox.globals.update({name: _MacroCall(sandbox, macros, name) for name in macros.names})
    sandbox.globals.update(functions)
    sandbox.filters.update(filters)
    with _placed_in(text, sandbox):
        return sandbox.template(sandbox.code_of(text)).render()


@contextmanager
def _placed_in(text: Text, sandbox: _Sandbox) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A template can raise anything that Python's operators and Jinja's filters do.
        if isinstance(error, ProjectError) and error.position:
            raise
        message, hint = _explain(error, sandbox)
        raise ProjectError(message, hint=hint, position=_position(text, _line_of(error), message)) from None


class _MacroCall:
    """A macro's file is compiled only once it is called, and then once for the project."""

    def __init__(self, sandbox: _Sandbox, macros: Macros, name: str) -> None:
        self._sandbox, self._macros, self._name = sandbox, macros, name

    def __call__(self, *args: Any, **kwargs: Any) -> object:
        sandbox, file, compiled = self._sandbox, self._macros.file_of(self._name), self._macros.compiled
        with _placed_in(file, sandbox):
            if file.path not in compiled:
                compiled[file.path] = sandbox.code_of(file)
            macro = getattr(sandbox.template(compiled[file.path]).module, self._name, None)
        if macro is None:
            raise UndefinedError(f"'{self._name}' is undefined")
        try:
            return macro(*args, **kwargs)
        except Exception as error:
            if not any(frame.f_code.co_filename == _FILENAME for frame, _ in walk_tb(error.__traceback__)):
                raise  # the mistake is in the call
            with _placed_in(file, sandbox):
                sandbox.handle_exception()

    def __str__(self) -> str:
        raise ProjectError(f"the macro {self._name} is named, and not called", hint=f"Write {self._name}(...).")


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"+", "*", "**", "%"})

    def __init__(self) -> None:
        super().__init__(undefined=StrictUndefined, keep_trailing_newline=True, optimized=False)
        self._steps = self._work = 0
        # These would give a model another definition on every run.
        del self.globals["lipsum"], self.filters["random"]
        self.filters.update(_counted=self._counted, _bounded=self._bounded, _narrow=_narrow)
        for name in ("format", "indent", "join", "replace", "sum"):
            self.filters[name] = self._foreseeing(name, self.filters[name])

    def code_of(self, text: Text) -> CodeType:
        if sum(map(text.value.count, ("{{", "{%"))) > _MOST_TAGS:
            raise ProjectError(f"the template has more than {_MOST_TAGS:,} tags", hint="Use a loop, or split it.")
        return self.compile(_Metering().visit(self.parse(text.value)).set_environment(self))

    def template(self, code: CodeType) -> Template:
        return self.template_class.from_code(self, code, self.make_globals(None))

    @staticmethod
    def concat(pieces: Iterable[str]) -> str:
        kept, length = [], 0
        for piece in pieces:
            length += len(piece)
            _check_length(length)
            kept.append(piece)
        return "".join(kept)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._step()
        # The sandbox hands out `format` in a wrapper.
        method = getattr(function, "__wrapped__", function)
        if isinstance(text := getattr(method, "__self__", None), str):
            if method.__name__ in _PADDERS:
                args = tuple(map(_narrow, args))
            elif method.__name__ == "join" and args:
                args = (list(args[0]), *args[1:])
                _foresee("join", args[0], [text])
            else:
                _foresee(method.__name__, text, [*args, *kwargs.values()])
        return self._bounded(super().call(context, function, *args, **kwargs))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" and isinstance(left, int) and isinstance(right, int) and abs(left) > 1:
            _check_bits((left.bit_length() - 1) * right)
        if operator == "*":
            for repeated, times in ((left, right), (right, left)):
                if isinstance(repeated, Sized) and isinstance(times, int):
                    _check_length(len(repeated) * times)
        if operator == "%" and isinstance(left, str):
            _foresee("format", left, list(right) if isinstance(right, tuple) else [right])
        return self._bounded(super().call_binop(context, operator, left, right))

    def _foreseeing(self, name: str, function: Callable[..., object]) -> Callable[..., object]:
        first = 1 if hasattr(function, "jinja_pass_arg") else 0

        @wraps(function)
        def checked(*args: Any, **kwargs: Any) -> object:
            value = list(args[first]) if isinstance(args[first], Iterator) else args[first]
            _foresee(name, value, [*args[first + 1 :], *kwargs.values()])
            return function(*args[:first], value, *args[first + 1 :], **kwargs)

        return checked

    def _bounded(self, value: T) -> T:
        """Measures a value with all that it holds, since a list may hold one long text many times."""
        length = 0
        pending: list[object] = [value]
        while pending:
            part = pending.pop()
            if isinstance(part, int):
                _check_bits(part.bit_length())
            elif isinstance(part, str | bytes | list | tuple | dict | range):
                length += len(part)
                _check_length(length)
                self._work += len(part) * (1 if isinstance(part, str | bytes) else _WORK_PER_ITEM)
                if self._work > _MOST_WORK:
                    raise ProjectError("the template handles too much data", hint="Do the work in SQL.")
                if isinstance(part, list | tuple | dict):
                    pending += [*part, *part.values()] if isinstance(part, dict) else part
        return value

    def _counted(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            self._step()
            yield item

    def _step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            message = f"the template takes more than {_MOST_STEPS:,} loop steps and calls"
            raise ProjectError(message, hint="Shorten the loop, or generate the rows in SQL.")


class _Metering(NodeTransformer):
    """Puts checks on loops, `~`, lists, filters and output, for which the sandbox has no hook."""

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        node.iter = _through("_counted", node.iter)
        return node

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        return _through("_bounded", self.generic_visit(node))

    def visit_List(self, node: nodes.List) -> nodes.Node:
        return _through("_bounded", self.generic_visit(node))

    def visit_Output(self, node: nodes.Output) -> nodes.Node:
        self.generic_visit(node)
        node.nodes = [_through("_bounded", child) for child in node.nodes]
        return node

    def visit_Filter(self, node: nodes.Filter) -> nodes.Node:
        self.generic_visit(node)
        if node.name in _PADDERS:
            node.args = [_through("_narrow", argument) for argument in node.args]
            for keyword in node.kwargs:
                keyword.value = _through("_narrow", keyword.value)
        return _through("_bounded", node)


def _through(filter_name: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, filter_name, [], [], None, None, lineno=node.lineno)


def _foresee(operation: str, value: Any, arguments: list[Any]) -> None:
    """Refuses an operation that would fill the memory before its result could be measured."""
    if operation == "format":
        for field in _FIELD.findall(str(value)):
            takes_width = "*" in field or "{" in field[1:]
            for width in arguments if takes_width else map(int, re.findall(r"\d{5,20}", field)):
                _narrow(width)
    elif operation == "replace" and len(arguments) > 1:
        _check_length(str(value).count(str(arguments[0])) * len(str(arguments[1])))
    elif operation == "join" and arguments and isinstance(value, Sized):
        _check_length(len(value) * len(str(arguments[0])))
    elif operation == "indent" and arguments:
        _check_length(str(value).count("\n") * (arguments[0] if isinstance(arguments[0], int) else 1))
    elif operation == "sum" and isinstance(value, Sized) and any(isinstance(each, list | tuple) for each in arguments):
        _narrow(len(value))  # Adding up lists takes quadratic time.


def _narrow(width: T) -> T:
    if isinstance(width, int) and abs(width) > _WIDEST:
        raise ProjectError(f"the template asks for a size above {_WIDEST:,}", hint="Use a smaller number.")
    return width


def _check_length(length: int) -> None:
    if length > _LONGEST:
        message = f"the template makes more than {_LONGEST:,} characters or items"
        raise ProjectError(message, hint="Look for a loop or a repeat that runs away.")


def _check_bits(bits: int) -> None:
    if bits > _MOST_BITS:
        raise ProjectError("the template computes a number that is too large", hint="Use smaller numbers.")


def _explain(error: Exception, sandbox: _Sandbox) -> tuple[str, str | None]:
    if isinstance(error, ProjectError):
        return error.message, error.hint
    if isinstance(error, TemplateSyntaxError):
        unknown = re.match(r"No filter named '(\w+)'", error.message or "")
        return f"Jinja: {error.message}", did_you_mean(unknown[1], sandbox.filters) if unknown else RAW_HINT
    if isinstance(error, SecurityError):
        return f"Jinja: {error}", "Templates cannot reach Python's internals or change a list or a dictionary."
    if isinstance(error, UndefinedError) and (undefined := re.fullmatch(r"'(\w+)' is undefined", str(error))):
        name = undefined[1]
        if name in _DBT_ONLY:
            return f"Jinja: {error}", "That is dbt's. Write the plain SELECT, and use the model's clauses for the rest."
        return f"Jinja: {error}", did_you_mean(name, sandbox.globals) or f"A variable is read with var('{name}')."
    if isinstance(error, RecursionError | SyntaxError):
        return "Jinja: the template nests too deep", "Look for a macro that calls itself, or flatten the template."
    if "no loader" in str(error):
        return (
            "Jinja: a template cannot include, import or extend a file",
            "Put the macro in the folder macros/, and just call it.",
        )
    return f"Jinja: {str(error) or type(error).__name__}", None


def _line_of(error: Exception) -> int:
    if isinstance(error, TemplateSyntaxError):
        return error.lineno
    # Jinja rewrites the traceback so that the template's frames carry the template's lines.
    lines = [line for frame, line in walk_tb(error.__traceback__) if frame.f_code.co_filename == _FILENAME]
    return lines[-1] if lines else 1


def _position(text: Text, line_number: int, message: str) -> Position:
    """Jinja knows only the line. The column is that of the name that the message quotes, or of the first tag."""
    lines = text.value.split("\n")[:line_number] or [""]
    line = lines[-1]
    tag = re.search(r"\{[{%#]", line)
    column = tag.start() if tag else len(line) - len(line.lstrip())
    if quoted := re.search(r"'([^']+)'", message):
        named = re.compile(rf"(?<!\w){re.escape(quoted[1])}(?!\w)").search(line, column)
        column = named.start() if named else column
    return text.position(sum(len(above) + 1 for above in lines[:-1]) + column)
