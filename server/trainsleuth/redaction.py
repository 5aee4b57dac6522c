"""Takes secrets and terminal controls out of text, in time linear in its length.

Patterns stay strings, which `re` compiles on first use, and none matches across a line: line numbers survive.
"""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from ahocorasick_rs import AhoCorasick

REDACTED = "<redacted>"

# Secrets known by their shape or by the syntax around them. A pattern runs only on text that holds one of its
# lower-case literals, and its first group is what stays.
_SHAPES: tuple[tuple[tuple[str, ...], str], ...] = (
    # First, or the next would take its head for the secret of a key pair and leave the rest.
    (("eyj",), r"()(?<![A-Za-z0-9-])(?<![\w-]_)eyJ[\w-]{8,}+\.[\w-]{2,}+\.[\w-]*"),
    (
        ("ltai", "akia", "asia", "sts."),
        # The secret of a key pair has no shape of its own, but is often printed next to the id.
        r"()(?:LTAI[A-Za-z0-9]{12,}|A[KS]IA[A-Z0-9]{16,}|STS\.[A-Za-z0-9]{16,})(?:[ \t,:]{1,3}[A-Za-z0-9+/]{30,})?",
    ),
    (("cais", "iqojb3jp", "fwogzxiv"), r"()(?:CAIS|IQoJb3Jp|FwoGZXIv)[A-Za-z0-9+/=%]{60,}"),
    (("hf_", "api_org_"), r"()(?:hf_|hf_oauth_|api_org_)[A-Za-z0-9]{30,}"),
    (("ghp_", "gho_", "ghu_", "ghs_", "ghr_"), r"()gh[pousr]_[A-Za-z0-9]{20,}"),
    (("github_pat_", "glpat-", "wandb_v1_"), r"()(?:github_pat_|glpat-|wandb_v1_)[\w-]{20,}"),
    (("sk-",), r"()(?<![\w-])sk-(?=[\w-]*?[A-Za-z0-9]{20})[\w-]+"),
    (("xox", "xapp-"), r"()(?:xox[abeprs]|xapp)-\d[\w-]{9,}"),
    (("hooks.slack.com",), r"(hooks\.slack\.com/services/)[\w/]{20,}"),
    (("aiza",), r"()AIza[\w-]{35,}"),
    (("acs3-",), r"(ACS3-[A-Z0-9-]{1,20} )Credential=[^\s\"'\\]+(?:(?<=,) Sign[^\s\"'\\]+)*"),
    (("aws4-",), r"(AWS4-[A-Z0-9-]{1,20} )Credential=[^\s\"'\\]+(?:(?<=,) Sign[^\s\"'\\]+)*"),
    (
        ("authorization",),
        r"(?i)(authorization\\?[\"']?[ \t]?[:=,][ \t]{0,4}b?\\?[\"']?(?:bearer|basic|token|acs|oss) )"
        r"(?!(?:token|is|auth\w*) )[\w.~+/=:-]{4,}",
    ),
    (("bearer ",), r"((?i:bearer) )(?=[\w.~+/-]{0,40}?[0-9]|[\w.~+/-]{24})[\w.~+/=-]{8,}"),
    (
        ("@",),
        r"(://)(?:[^\s/:@\"'\[]{0,128}+:(?!\d{1,5}[/,])[^\s@\"']{1,256}+(?:@[^\s@/\"',]{0,64}+(?=@)){0,4}|[\w-]{20,256}+)"
        r"(?=@(?!sha256:))",
    ),
    (
        ("signature", "sig=", "credential=", "auth_key="),
        r"(?i)((?:[?&]|&amp;|\\u0026)(?:x-\w{1,8}-)?(?:signature|sig|credential|auth_key)=)[^\s&\"'\\<]+",
    ),
    (("wandb",), r"(wandb(?: login (?:--\w{1,12} ){0,3}|\.login\((?:key=)?[\"']))(?:local-)?[0-9a-f]{40}"),
    (
        ("login ", "sshpass "),
        r"((?:(?:docker|podman|registry) login|sshpass)(?: \S{1,99}){0,5}? -p ?[\"']?)[^\s\"'<$]+",
    ),
    (("ossutil",), r"(ossutil\w{0,2}(?: \S{1,200}){0,9}? -k [\"']?)[^\s\"'<$]+"),
    (("curl ",), r"(curl(?: \S{1,200}){0,9}? (?:-u|--user) [\"']?)[^\s\"':]{1,99}:[^\s\"']+"),
)

_KEY_MARKER = r"(-----(?:BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----)"
_KEY_LINE = r"(?<![A-Za-z0-9+/=])[A-Za-z0-9+/=]{40,}"
_KEY_LAST_LINE = r"(?m)(?<![^\s\0])[A-Za-z0-9+/=]++(?=[ \t]?$)"

# The end of a secret's name with the character after it, so that "tokens/s" on every line of a log costs nothing.
_NAME_ENDINGS = "pass password passwd passphrase _pwd secret token cookie key keyid key_id key-id _sk _ak auth"
_NAME_LITERALS = tuple(
    ending + following
    for ending in (*_NAME_ENDINGS.split(), "authorization", "credential", "credentials")
    for following in "\\\"'] \t=:."
)
# How the name of a secret ends. The value of a `loose` name is a secret only when it looks random.
_NAME = (
    r"(?=[PpSsTtAaKkCc_])(?:(?i:pass(?:word|wd|phrase)|_pwd|secret|token|cookie"
    r"|(?:api|access|secret|private|account)[_ -]?key(?:[_-]?id)?)|_PASS|_SK|_AK"
    r"|(?P<loose>(?i:credentials?|auth(?:orization)?)|_KEY))"
)
_SEPARATOR = (
    r"(?:\\?[\"'], ?\\?[\"'](?i:value))?"  # {"name": "HF_TOKEN", "value": ...}
    r"(?:\\?[\"']?\]?[ \t]{0,40}(?P<sign>=(?!=)|:(?!:)|\.{3,80})[ \t]{0,40}|(?P<flag>[ \t]{1,8}|[\"'], ?(?=[\"'])))"
)
_VALUE = (
    r"b?\"(?P<double>(?:[^\"\\\n]|\\.)*+)|b?'(?P<single>(?:[^'\\\n]|\\.)*+)|\\[\"'](?P<escaped>[^\\\n]*+)"
    r"|(?P<bare>(?:[^\s\"'`\\,;&)\]}]|\\(?![\"'n])|[,;&)\]}](?![\w.-]{1,40}=|[\s\"'`\\,;&)\]}]|$))++)"
)
_PLACEHOLDER = (
    r"(?i:none|null|nil|true|false|unset|n/a)\.?|\W*|<[\w/| -]*>\W*|\[[A-Z_]+\]?|\$[A-Z_]+|\$?\{[\w.]+\}?|\$\(.*|%s"
)
_SOURCE_CODE = r"(?:self|args|cfg|config|os|\w+_args)\.[a-z_.]+(?:[(\[].*)?|[a-z]+[_.][a-z_.]+[(\[].*|str|Optional\[.*"
_MODEL_TOKEN = (
    r"(?i)(?:\b|_)(?:[be]o[a-z]|pad|padding|unk|sep|cls|mask|per|next|last|first|start|end|stop|special|image|video"
    r"|audio|added|unexpected)[_ -]?token$|/token$"
)
_PROSE = (
    r"(?i:an?|and|are|argument|cannot|empty|error|expected|expired|failed|flag|for|has|in|incorrect|invalid|is|missing"
    r"|must|no|not|option|or|permission|please|required|revoked|the|to|too|unable|unauthorized|was|when|with|you)\W?"
)
# How much of a name and of a value decides whether it is a secret. The bound keeps the scan linear.
_GLANCE = 80
_BRANCHES = (dict, list, tuple)

# An escape sequence that was cut off would end in the next letter, and so disguise a secret, its name or its flag.
_TELLING_WORDS = (
    *(literal for literals, _ in _SHAPES for literal in literals if literal[0].isalpha()),
    *("pass", "secret", "token", "cookie", "auth", "credential", "api", "access", "private", "account"),
    *("basic ", "docker ", "podman ", "registry ", "value", "x-"),
)
_BEFORE_SECRET = rf"(?=[ -/]{{0,5}}(?i:-[a-z]|{'|'.join(map(re.escape, _TELLING_WORDS))}))"
_CONTROLS = (
    rf"(?:\x1b\[|\x9b)[0-?]{{0,64}}(?:m|{_BEFORE_SECRET}|[ -/]{{0,4}}[@-~])"
    r"|(?:\x1b[\]PX^_]|[\x90\x9d])[^\x07\x1b\x90\x9c\x9d\n]*+(?:\x07|\x9c|\x1b\\)"
    rf"|\x1b(?:[()]?{_BEFORE_SECRET}|[()][0-~]|[78=>DEMc])"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u180e\u200b-\u200f\u2028-\u202e\u2060-\u206f\ufeff"
    r"\ud800-\udfff\U000e0000-\U000e007f]"
)


def strip_controls(text: str) -> str:
    """Removes escape sequences, invisible characters and every control character but newline and tab."""
    return text if text.isprintable() else re.sub(_CONTROLS, "", text)


def redact(text: str) -> str:
    """Strips controls, which could split a secret, and then replaces each secret with `<redacted>`."""
    return _redact_plain(strip_controls(text), ())


def redact_data(value: Any, known: Sequence[str] = ()) -> Any:
    """Redacts every string of a JSON-like tree. The `known` values are removed too, whatever they look like."""
    return value if isinstance(value, dict) and _is_harmless(value, known) else _redact_tree(value, known)


def _is_harmless(tree: dict[Any, Any], known: Sequence[str]) -> bool:
    """Looks at all its distinct strings as one text. Most replies hold no secret, and a listing repeats itself."""
    keys: set[object] = set()
    strings: set[str] = set()
    branches: list[Any] = [tree]
    for branch in branches:
        if isinstance(branch, dict):
            keys.update(branch)
        for item in branch.values() if isinstance(branch, dict) else branch:
            if isinstance(item, str):
                strings.add(item)
            elif isinstance(item, _BRANCHES):
                branches.append(item)
    run_together, text = "".join(strings), "\n\0".join(strings)
    return (
        not any(isinstance(key, str) and _secret_name(key) for key in keys)
        and run_together.replace("\n", "").replace("\t", "").isprintable()
        # What stands around a key's marker matters, and a set has lost that.
        and "PRIVATE KEY" not in text
        and _redact_plain(text, known) == text
    )


def _redact_tree(value: Any, known: Sequence[str]) -> Any:
    if isinstance(value, str):
        return _redact_plain(_without_controls(value), known)
    if isinstance(value, dict):
        return {
            key: REDACTED if _is_secret_field(key, item) else _redact_tree(item, known) for key, item in value.items()
        }
    if not isinstance(value, list | tuple):
        return value
    if set(map(type, value)) == {str}:
        # Log lines are read as one text, which is quicker and shows a key block whole. Stripped text has no NUL.
        lines = value if "".join(value).isprintable() else map(_without_controls, value)
        return _redact_plain("\n\0".join(lines), known).split("\n\0")
    return [_redact_tree(item, known) for item in value]


def _without_controls(text: str) -> str:
    """A carriage return parts a progress bar's redrawings, which would otherwise run together."""
    return text if text.isprintable() else strip_controls(text.replace("\r\n", "\n").replace("\r", "\n"))


def _redact_plain(text: str, known: Sequence[str]) -> str:
    for secret in known:
        text = text.replace(secret, REDACTED)
    # A replacement changes what its neighbours look like, so only text that a pass leaves alone is final.
    while (redacted := _redact_once(text)) != text:
        text = redacted
    return text


@cache
def _literal_search() -> AhoCorasick:
    return AhoCorasick(["private key", *_NAME_LITERALS, *(literal for literals, _ in _SHAPES for literal in literals)])


def _redact_once(text: str) -> str:
    found = set(_literal_search().find_matches_as_strings(text.lower(), overlapping=True))
    if not found:
        return text
    if "private key" in found:
        text = _redact_key_blocks(text)
    for literals, pattern in _SHAPES:
        if not found.isdisjoint(literals):
            text = re.sub(pattern, rf"\1{REDACTED}", text, flags=re.ASCII)
    return text if found.isdisjoint(_NAME_LITERALS) else _redact_named_values(text)


def _redact_key_blocks(text: str) -> str:
    """A log's tail can hold either marker without the other. Then only what has the look of a key's body goes."""
    parts = re.split(_KEY_MARKER, text)
    for index in range(0, len(parts), 2):
        opened = index > 0 and "BEGIN" in parts[index - 1]
        closed = index + 1 < len(parts) and "END" in parts[index + 1]
        if opened and closed and "\n" not in parts[index]:
            parts[index] = REDACTED
            continue
        if opened or closed:
            parts[index] = re.sub(_KEY_LINE, REDACTED, parts[index])
        if closed:
            lines = parts[index].split("\n")
            start = 0 if opened else -2
            lines[start:] = [re.sub(_KEY_LAST_LINE, REDACTED, line) for line in lines[start:]]
            parts[index] = "\n".join(lines)
    return "".join(parts)


def _redact_named_values(text: str) -> str:
    values = re.compile(_VALUE, re.ASCII)
    kept: list[str] = []
    done = 0
    for name in re.finditer(_NAME + _SEPARATOR, text, re.ASCII):
        if name.start() < done or not (glance := values.match(text, name.end(), name.end() + _GLANCE)):
            continue
        if _is_assigned_secret(name, glance) and (value := values.match(text, name.end())):
            start, end = value.span(value.lastindex or 0)
            kept += text[done:start], REDACTED
            done = end
    return "".join(kept) + text[done:]


def _is_assigned_secret(name: re.Match[str], glance: re.Match[str]) -> bool:
    value = glance[glance.lastindex or 0]
    lead = name.string[max(name.start() - _GLANCE, 0) : name.end()].rpartition("\n")[2]
    lead = lead.rstrip(" \t\"'\\],=:.")
    word = re.split(r"[^\w-]", lead)[-1]
    if name["flag"] and (not word.startswith("--") or value.startswith("-")):
        return False
    if not _is_secret(lead, value, loose=bool(name["loose"])):
        return False
    if glance["bare"] is None:
        return True
    following = name.string[glance.end() : glance.end() + 1]
    repeats_name = value == word.lstrip("-").replace("-", "_").upper() or (value == word and following in ",)")
    if repeats_name or re.fullmatch(_SOURCE_CODE, value):
        return False
    return name["sign"] == "=" or not _is_prose(lead, value, ends_line=following in "\n")


def _is_prose(lead: str, value: str, *, ends_line: bool) -> bool:
    """Tells "Invalid token: signature mismatch" from the YAML line "token: swordfish"."""
    if re.fullmatch(_PROSE, value):
        return True
    if ends_line and "pass" in lead[-10:].lower():
        return False
    return bool(re.fullmatch(r"[A-Za-z][a-z]{0,14}\W?|\d{3}\W?", value) and re.search(r"[a-z] [A-Za-z]+$", lead))


def _is_secret(name: str, value: str, *, loose: bool) -> bool:
    if re.fullmatch(_PLACEHOLDER, value):
        return False
    if loose:
        return bool(re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])\w[\w+/=-]{15,}", value, re.ASCII))
    if name.lower().endswith("token"):
        return not (re.search(_MODEL_TOKEN, name) or re.fullmatch(r"-?\d{1,7}(?:\.\d+)?[a-z]{0,2}", value))
    return True


def _is_secret_field(key: object, value: object) -> bool:
    if not (isinstance(key, str) and isinstance(value, str)):
        return False
    name = _secret_name(key)
    return name is not None and _is_secret(key, value[:_GLANCE], loose=bool(name["loose"]))


@lru_cache(maxsize=1024)
def _secret_name(key: str) -> re.Match[str] | None:
    return re.search(_NAME + "$", key, re.ASCII)
