"""Follows a shell script without running it: its commands, with their variables and working directory.

Whatever depends on the run, such as a command's output or a branch, becomes `UNKNOWN`.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from trainsleuth.model.located import OTHER_VARIABLES, UNKNOWN, Located
from trainsleuth.redaction import REDACTED, redact_data

_LONGEST_VALUE = 10_000
_MOST_COMMANDS = 2000
_DEEPEST = 5


def _nested(opening: str, closing: str) -> str:
    pattern = rf"{opening}[^{opening}{closing}]*+{closing}"
    for _ in range(_DEEPEST):
        pattern = rf"{opening}(?:[^{opening}{closing}]++|{pattern})*+{closing}"
    return pattern


_ROUND, _CURLY = _nested(r"\(", r"\)"), _nested(r"\{", r"\}")
_EXPANSION = rf"\${_ROUND}|\${_CURLY}|`[^`]*+`|\$(?:[A-Za-z_]\w*+|[\d@*#?$!])"
_QUOTED = rf"""'[^']*+'|"(?:{_EXPANSION}|\\.|[^"\\])*+\""""
_PIECE = re.compile(rf"{_QUOTED}|{_EXPANSION}|\\.", re.DOTALL)
_IN_QUOTES = re.compile(rf"{_EXPANSION}|\\[$`\"\\\n]")
_TOKEN = re.compile(
    r"(?P<space>[ \t\r]+|\\\n|#[^\n]*)"
    r"|<<-?[ \t]*[\\'\"]?(?P<heredoc>[\w-]+)['\"]?"
    r"|(?P<redirect>\d?(?:>>?|<<<|<)&?|&>>?)"
    r"|(?P<operator>&&|\|\||\|&|[;&|()\n])"
    rf"""|(?P<word>(?:{_QUOTED}|{_EXPANSION}|\\[^\n]|\\\n(?=\S)|[^ \t\r\n;&|()<>'"\\])++)""",
    re.DOTALL,
)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL | re.ASCII)
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?:(:?[-=?])(.*))?\}", re.DOTALL)
_OPENERS = {"if": 1, "for": 1, "while": 1, "until": 1, "case": 1, "{": 1, "fi": -1, "done": -1, "esac": -1, "}": -1}
_KEYWORDS = (*_OPENERS, "then", "else", "elif", "do", "!")
# Sourced files that only choose an interpreter.
_ACTIVATION = re.compile(r"activate|conda\.sh|switch_env|setup\.(?:ba)?sh|\.bashrc|profile")
# Parts words where a variable was expanded outside quotes.
_BREAK = "\0"


@dataclass(frozen=True)
class Command:
    at: Located
    words: list[str]
    # The place of each word.
    places: list[Located]
    env: Mapping[str, str]
    # It begins with UNKNOWN until the script, the container or the image gives an absolute one.
    directory: str
    written_to: list[str]
    # The operator that follows it.
    then: str
    # It is in no branch, loop or function.
    is_certain: bool
    # Nor is it in a subshell, or after `&&`.
    always_runs: bool

    def absolute(self, path: str) -> str:
        return resolved(self.directory, path)

    def option(self, *names: str) -> Located | None:
        """The last value given to any of these flags. Hyphens and underscores are the same."""
        wanted, found = {name.replace("_", "-") for name in names}, None
        for index, word in enumerate(self.words):
            flag, has_value, value = word.partition("=")
            if flag.replace("_", "-") in wanted:
                found = self.places[index].holding(value if has_value else "".join(self.words[index + 1 : index + 2]))
        return found


def resolved(directory: str, path: str) -> str:
    """Absolute, or else beginning with UNKNOWN."""
    path = re.sub(r"^~(?=/|$)", UNKNOWN, path)
    full = posixpath.normpath(path if path.startswith(UNKNOWN) else posixpath.join(directory, path))
    return full if full.startswith(("/", UNKNOWN)) else f"{UNKNOWN}/{full}"


def is_secret(name: str, value: str) -> bool:
    """A path under a secret's name only says where the secret is."""
    is_candidate = UNKNOWN not in value and REDACTED not in value and not value.startswith(("/", "~/", "./"))
    return is_candidate and REDACTED in redact_data({name: value})[name]


@dataclass
class _Simple:
    words: list[tuple[str, Located]] = field(default_factory=list)
    written_to: list[str] = field(default_factory=list)
    before: str = "\n"
    then: str = "\n"
    is_nested: bool = False


class Shell:
    def __init__(self, env: Mapping[str, str], directory: str) -> None:
        self.commands: list[Command] = []
        self.secrets = {value for name, value in env.items() if is_secret(name, value)}
        # False once it met something that it could not follow.
        self.followed = True
        self.exported = {name: REDACTED if value in self.secrets else value for name, value in env.items()}
        self._variables = dict(self.exported)
        self._directory = directory

    def run(self, script: Located, level: int = 0) -> None:
        depth = 0
        outer: list[str] = []
        for simple in self._split(script):
            if simple.words and simple.words[0][0] == "function":
                del simple.words[:2]
            while simple.words and simple.words[0][0] in _KEYWORDS:
                depth = max(0, depth + _OPENERS.get(simple.words.pop(0)[0], 0))
            simple.is_nested = bool(outer)
            if simple.words:
                self._execute(simple, level, is_certain=not depth and simple.before != "||")
            if simple.then == "(":
                outer.append(self._directory)
            elif simple.then == ")" and outer:
                self._directory = outer.pop()

    def _split(self, script: Located) -> Iterator[_Simple]:
        text, position, line = script.text, 0, 0
        simple, heredocs, redirect = _Simple(), [], ""
        while position < len(text) and len(self.commands) < _MOST_COMMANDS and (token := _TOKEN.match(text, position)):
            position = token.end()
            if token["word"] and redirect:
                simple.written_to += [token[0]] if ">" in redirect else []
            elif token["word"]:
                simple.words.append((token[0], script.line_at(line)))
            elif token["heredoc"]:
                heredocs.append(token["heredoc"])
            elif token["operator"]:
                simple.then = token[0]
                yield simple
                # A line can end in `||` or `&&`.
                simple = _Simple(before=simple.before if token[0] == "\n" and not simple.words else token[0])
            while heredocs and token[0] == "\n":
                end = re.compile(rf"^[ \t]*+{heredocs.pop(0)}$", re.MULTILINE).search(text, position)
                position = end.end() if end else len(text)
            redirect = redirect if token["space"] else token["redirect"] or ""
            line += text.count("\n", token.start(), position)
        self.followed = self.followed and position >= len(text)
        yield simple

    def _execute(self, simple: _Simple, level: int, *, is_certain: bool) -> None:
        written = simple.words
        is_export = written[0][0] == "export"
        written = written[1:] if is_export or written[0][0] in ("declare", "readonly", "local", "env") else written
        assigned: dict[str, str] = {}
        while written and ((assignment := _ASSIGNMENT.fullmatch(written[0][0])) or is_export):
            name = assignment[1] if assignment else written[0][0]
            kept = self._variables.get(name, UNKNOWN) if not assignment or assignment[2] else ""
            assigned[name] = self._stored(name, kept + self._expand(assignment[3] if assignment else "", quoted=True))
            written = written[1:]
        if not written:
            values = assigned if is_certain else dict.fromkeys(assigned, UNKNOWN)
            self._variables |= values
            shown = {name: value for name, value in values.items() if is_export or name in self.exported}
            self.exported = self.exported | shown if shown else self.exported
            return
        pairs = [(word, at) for raw, at in written for word in self._expand(raw).split(_BREAK) if word]
        if pairs:
            words, places = (list(each) for each in zip(*pairs, strict=True))
            env = self.exported | assigned if assigned else self.exported
            always = is_certain and not (level or simple.is_nested or simple.before == "&&")
            command = Command(
                places[0], words, places, env, self._directory, simple.written_to, simple.then, is_certain, always
            )
            self.commands.append(command)
            self._take_effect(command, level, is_certain=is_certain)

    def _take_effect(self, command: Command, level: int, *, is_certain: bool) -> None:
        match command.words:
            case ["cd" | "pushd", *arguments]:
                target = next((each for each in arguments if not each.startswith("-")), UNKNOWN)
                self._directory = command.absolute(target if is_certain else UNKNOWN)
            case ["source" | ".", file, *_] if not _ACTIVATION.fullmatch(posixpath.basename(file)):
                self._variables[OTHER_VARIABLES] = UNKNOWN
                self.exported = self.exported | {OTHER_VARIABLES: UNKNOWN}
            case ["popd", *_]:
                self._directory = UNKNOWN
            case ["bash" | "sh" | "/bin/bash", "-c" | "-lc" | "-ec", *inner] | ["eval", *inner] if level < _DEEPEST:
                self.run(command.at.holding(" ".join(inner)), level + 1)

    def _stored(self, name: str, value: str) -> str:
        if is_secret(name, value):
            self.secrets.add(value)
            return REDACTED
        return value if len(value) <= _LONGEST_VALUE else UNKNOWN

    def _expand(self, word: str, *, quoted: bool = False, level: int = 0) -> str:
        def inside_quotes(found: re.Match[str]) -> str:
            return found[0][1:].strip("\n") if found[0][0] == "\\" else self._value(found[0], level)

        def piece(found: re.Match[str]) -> str:
            match found[0][0]:
                case "'":
                    return found[0][1:-1]
                case '"':
                    return _IN_QUOTES.sub(inside_quotes, found[0][1:-1])
            value = inside_quotes(found)
            return value if quoted or found[0][0] == "\\" else re.sub(r"\s+", _BREAK, value)

        return _PIECE.sub(piece, word) if word.count("$") <= 100 else UNKNOWN

    def _value(self, expansion: str, level: int) -> str:
        if expansion in ("$(pwd)", "`pwd`", "$PWD", "${PWD}"):
            return self._directory
        if not (variable := _VARIABLE.fullmatch(expansion)):
            return UNKNOWN
        value = self._variables.get(variable[1] or variable[2], self._variables.get(OTHER_VARIABLES))
        if not value and variable[3] and "?" not in variable[3] and level < _DEEPEST:
            return self._expand(variable[4], quoted=True, level=level + 1)
        return UNKNOWN if value is None else value
