"""YAML whose values are prose. Where YAML would silently drop or split part of a sentence, it is refused."""

import itertools
import re
from typing import Any

import yaml

from worldloom.world.errors import InputError
from worldloom.world.runs import quoted

MAX_DEPTH = 8
_NULLS = ("", "~", "null", "Null", "NULL")
_QUOTE_IT = "put the whole text in quotes"
# "#9" on the same line, or at the start of the next, where the text could have gone on.
_HASH = re.compile(r"[ \t]+(#[^\s#].*)|[ \t]*\n( *)(#\d.*)")
_SENTENCE_END = tuple(".!?…")
_OPENS_A_CLAUSE = re.compile(r"(?i)(if|when|whenever|while|unless|once|after|before|although|though)\b")
_CONTINUES = re.compile(r"(and|but|or|nor|so|yet|then|unless|except|even|because|until|which|who|where|not)\b")


def yaml_values(text: str) -> list[Any]:
    """Return each document as lists, dicts, texts and None. Scalars stay as written, so a name No is not false."""
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # as copied from a web page
    try:
        _check_events(text)
        return [_plain(node, text) for node in yaml.compose_all(text, yaml.BaseLoader)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cure = "indent with spaces, and quote a text that holds a colon or starts with punctuation"
        raise InputError(f"line {line} is not YAML ({error.problem}); {cure}") from error
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"line {line} holds the control character U+{error.character:04X}; remove it") from error
    except (ValueError, OverflowError) as error:
        raise InputError(r"a \U escape is past the end of Unicode; correct it, or double the backslash") from error


def _check_events(text: str) -> None:
    """Refuse aliases, anchors, custom tags and deep nesting."""
    depth = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        if isinstance(event, yaml.AliasEvent):  # A few of them can stand for gigabytes.
            raise _refusal(event, f"* starts the alias {quoted(event.anchor)}", f"write the value out, or {_QUOTE_IT}")
        if anchor := getattr(event, "anchor", None):
            raise _refusal(event, f"& makes {quoted(anchor)} the name of an alias, which drops it", _QUOTE_IT)
        if (tag := getattr(event, "tag", None)) and not re.fullmatch(r"tag:yaml\.org,2002:[a-z]+", tag):
            raise _refusal(event, "! starts a tag, which is dropped from the text", _QUOTE_IT)
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise InputError("it is nested too deeply")


def _plain(node: yaml.Node, text: str) -> Any:
    if isinstance(node, yaml.ScalarNode):
        return None if node.style is None and node.value in _NULLS else node.value
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _check_hash(item, node, text)
        if node.flow_style:
            _check_commas(node.value)
        return [_plain(item, text) for item in node.value]
    assert isinstance(node, yaml.MappingNode)
    mapping = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode) or key.value in mapping:
            raise InputError(f"line {key.start_mark.line + 1} repeats a field or has no plain name; keep one")
        if node.flow_style and value.value == "" and ":" not in text[key.end_mark.index : value.end_mark.index]:
            raise _refusal(key, f"{quoted(key.value)} is read as a field with no value, inside braces", _QUOTE_IT)
        if key.value != "player":  # That field is never prose, so a # after it is a real comment.
            _check_hash(value, node, text)
        mapping[key.value] = _plain(value, text)
    return mapping


def _check_hash(node: yaml.Node, parent: yaml.Node, text: str) -> None:
    """Refuse an unquoted text of which YAML would drop a part, such as "#9", as a comment."""
    if _is_unquoted(node) and (found := _HASH.match(text, node.end_mark.index)):
        same_line, indent, next_line = found.groups()
        if same_line or len(indent) > parent.start_mark.column:
            cure = f"{_QUOTE_IT}, or put a space after the # of a real comment"
            raise _refusal(node, f"{quoted(same_line or next_line)} is read as a comment", cure)


def _check_commas(items: list[yaml.Node]) -> None:
    """Refuse a list in brackets whose items look like one sentence that was split at its commas."""
    for first, second in itertools.pairwise(items):
        side_by_side = first.end_mark.line == second.start_mark.line and _is_unquoted(first) and _is_unquoted(second)
        if side_by_side and _reads_as_one(first.value, second.value):
            both = quoted(f"{first.value}, {second.value}")
            cure = "put each text in quotes, or on a line of its own after a dash"
            raise _refusal(first, f"the comma splits {both} in two, inside brackets", cure)


def _reads_as_one(first: str, second: str) -> bool:
    return not first.endswith(_SENTENCE_END) and bool(
        second.endswith(_SENTENCE_END)
        or (first[:1].isupper() and second[:1].islower())
        or (first[-1:].isdigit() and second[:1].isdigit())
        or _OPENS_A_CLAUSE.match(first)
        or _CONTINUES.match(second)
    )


def _is_unquoted(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and node.style is None


def _refusal(place: Any, problem: str, cure: str) -> InputError:
    return InputError(f"line {place.start_mark.line + 1}: {problem}; {cure}")
