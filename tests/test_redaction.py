import re
import string
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainsleuth.redaction import redact, redact_data, strip_controls

# Synthetic, and assembled here so that secret scanners pass over this file.
RANDOM = "Zx9Qw8Er7Ty6Ui5Op4As3Df2Gh1Jk0LmNbVcXz12"
HEX = "0123456789abcdef0123456789abcdef01234567"
KEY_BODY = [RANDOM + RANDOM[:24], RANDOM[::-1] + "+/" + RANDOM[:22], "q1w2e3=="]
BEGIN, END = (f"-----{edge} RSA PRIVATE KEY-----" for edge in ("BEGIN", "END"))

SHAPED = [
    "LTAI" + RANDOM[:20],
    "AKIA" + RANDOM[:16].upper(),
    "STS." + RANDOM[:25],
    "CAIS" + RANDOM * 3 + "+/==",
    "hf_" + RANDOM[:34],
    "ghp_" + RANDOM[:36],
    "github_pat_" + RANDOM,
    "wandb_v1_" + RANDOM,
    "sk-" + HEX[:32],
    "sk-proj-" + RANDOM,
    "xoxb-" + "1234567890-" + RANDOM[:24],
    "eyJ" + RANDOM + ".eyJ" + RANDOM + "." + RANDOM,
]

# In each, {} stands where the secret is.
PLACES = [
    "export HF_TOKEN={} && python train.py",
    "AWS_SECRET_ACCESS_KEY={}",
    "OSS_SK={} DB_HOST=db",
    "WANDB_API_KEY = '{}'",
    "train.py --api-key {} --lr 3e-4",
    "train.py --hub_token={} --lr 3e-4",
    "['train.py', '--password', '{}', '--lr']",
    '{{"AccessKeySecret": "{}", "Region": "cn-beijing"}}',
    '{{\\"password\\": \\"{}\\", \\"user\\": \\"li\\"}}',
    '{{"Name": "HF_TOKEN", "Value": "{}"}}',
    "{{'client_secret': b'{}'}}",
    "os.environ['HF_TOKEN'] = '{}'",
    "Namespace(lr=0.1, password='{}', seed=1)",
    "connect(user=li, password={})",
    "  password: {}",
    "2026-01-01T00:00:00Z token: {}",
    "logging in with password: {}",
    "  wandb_api_key ................ {}",
    "x-acs-security-token:{}",
    "Authorization: Bearer {}",
    "{{'Authorization': 'Basic {}'}}",
    "git clone https://{}@git.example.com/llm.git@main".replace("{}", "{0}:{0}"),
    "https://b.example.com/o?Expires=1&Signature={}&part=2",
    "https://b.example.com/o?X-Amz-Signature={}",
    "https://b.example.com/o?access_token={}&part=2",
    "docker login -u li -p {} registry.example.com",
    "ossutil config -e oss.example.com -k {}",
    "eos_token=x,password={}",
]

ORDINARY = [
    f"commit {HEX} sha256:{HEX}{HEX[:24]}",
    "dlc1a2b3c4d5e6f7-worker-12 uid 6f1c2a34-1b2c-4d5e-8f90-123456789abc",
    "/mnt/data/tokenizer/hf_models/task-0123456789abcdef0123456789/secret_santa.json",
    "tokens_per_second=123 max_tokens=5 pad_token_id=0 tokenizer=llama3 time_per_token=0.02 ms/token: 12",
    "eos_token='</s>', pad_token=[PAD], 'bos_token': '<|begin_of_text|>', unk_token=AddedToken(\"<unk>\")",
    "KeyError: 'input_ids'",
    'secret "regcred" not found',
    "wandb: ERROR api_key not configured (no-tty). call wandb.login(key=[your_api_key])",
    "token=None, use_auth_token=True, hub_token=<HUB_TOKEN>, password='', HF_TOKEN=$HF_TOKEN, api_key=${KEY}",
    "Invalid token: expired",
    "failed to fetch oauth token: unexpected status: 401 Unauthorized",
    "failed to fetch anonymous token: 401 Unauthorized",
    "argument --token: expected one argument",
    "usage: train.py [--api-key API_KEY] --token --verbose",
    "model = load(name, token=token, api_key=args.api_key, secret=os.environ['S'])",
    "if token == other:",
    "Bearer authentication failed; Basic usage follows",
    "docker://pytorch:2.4@sha256:" + HEX,
    "tcp://10.0.0.1:29500/run@2 ssh://git@example.com/llm.git",
    "PWD=/workspace SORT_KEY=length forward_pass=12ms",
    "Credentials: environment variables",
    "GOOGLE_APPLICATION_CREDENTIALS=/etc/keys/service-account-1.json",
    f"ValueError: expected {BEGIN}\nTraceback follows",
    "训练完成\tloss=0.1",
]


@pytest.mark.parametrize("secret", SHAPED)
def test_a_secret_with_a_known_shape_goes_wherever_it_stands(secret):
    assert redact(f"使用{secret} failed") == "使用<redacted> failed"


@pytest.mark.parametrize("secret", [RANDOM, "swordfish"])
@pytest.mark.parametrize("place", PLACES)
def test_a_secret_goes_and_the_text_around_it_stays(place, secret):
    assert redact(place.format(secret)) == place.replace("{0}:{0}", "{}").format("<redacted>")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"wandb login --relogin {HEX}", "wandb login --relogin <redacted>"),
        (f"using LTAI{RANDOM[:20]} {RANDOM[:30]} now", "using <redacted> now"),
        (f"ACS3-HMAC-SHA256 Credential=id,SignedHeaders=a;b,Signature={HEX}", "ACS3-HMAC-SHA256 <redacted>"),
        (f"sent Bearer {RANDOM}", "sent Bearer <redacted>"),
        (f"Invalid token: {RANDOM}", "Invalid token: <redacted>"),
        (f'"auth": "{RANDOM}=="', '"auth": "<redacted>"'),
        ("PASSWORD=p&s;s)w,0rd next", "PASSWORD=<redacted> next"),
        ('password="two \\" words" next', 'password="<redacted>" next'),
        ("redis://:p@ss@cache:6379/0", "redis://<redacted>@cache:6379/0"),
        ("curl -s -u li:swordfish example.com", "curl -s -u <redacted> example.com"),
        (f"{BEGIN}\\n{KEY_BODY[0]}\\n{END}", f"{BEGIN}<redacted>{END}"),
    ],
)
def test_awkward_secrets_go_whole(text, expected):
    assert redact(text) == expected


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_is_untouched(text):
    assert redact(text) == text


def test_colour_codes_and_invisible_characters_cannot_hide_a_secret():
    assert redact(f"hf_{RANDOM[:9]}\x1b[31m{RANDOM[9:]} pass\u200bword=x1") == "<redacted> password=<redacted>"


def test_controls_go_and_layout_stays():
    text = "\x1b[1;31ma\x1b[0m\t\x1b]8;;https://example.com\x1b\\b\x1b]0;title\x07\r\n\x00\x9b2Jc\u202e\ufeff\ud800"
    assert strip_controls(text) == "a\tb\nc"


@pytest.mark.parametrize("kept", [slice(None), slice(2, None), slice(None, 4)], ids=["whole", "tail", "head"])
def test_a_key_block_over_log_lines_goes_and_the_lines_keep_their_places(kept):
    lines = [f"[rank0]: {line}" for line in ["loading", BEGIN, *KEY_BODY, END, "done"]]
    expected = [f"[rank0]: {line}" for line in ["loading", BEGIN, *["<redacted>"] * 3, END, "done"]]
    assert redact_data(lines[kept]) == expected[kept]
    assert redact("\n".join(lines[kept])) == "\n".join(expected[kept])


def test_a_tree_keeps_its_shape():
    tree = {"n": 1, "password": "x", "credentials": "profile dev", "rows": [{"a": ["own-value\nb", ""]}, None, []]}
    assert redact_data(tree, known=["own-value"]) == {
        **tree,
        "password": "<redacted>",
        "rows": [{"a": ["<redacted>\nb", ""]}, None, []],
    }


FRAGMENTS = [
    *SHAPED,
    *"=:\"'\\ \n,&@-x1\x1b[",
    "token",
    "--password",
    "auth",
    "://",
    "Bearer ",
    "<redacted>",
    BEGIN,
    END,
]


@settings(max_examples=500)
@given(st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join), max_size=3))
def test_redaction_is_idempotent_and_keeps_every_line(lines):
    text = "\n".join(lines)
    once = redact(text)
    assert redact(once) == once
    assert once.count("\n") == text.count("\n")
    assert len(redact_data(lines)) == len(lines)


@settings(max_examples=500)
@given(st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=5).map("".join), max_size=3))
def test_a_field_is_redacted_as_it_would_be_alone(texts):
    assert redact_data({"rows": [{"text": text} for text in texts]})["rows"] == [
        {"text": redact_data(text)} for text in texts
    ]


@pytest.mark.parametrize(
    "unit",
    [
        "eos_token=",
        "token ",
        "password='",
        "://a:@",
        "eyJ",
        "_eyJ",
        "sk-",
        "\x1b]",
        "\x9d",
        "bearer a",
        "curl ",
        BEGIN,
        END,
    ],
)
def test_a_long_hostile_line_is_finished(unit):
    """A quadratic pattern would need hours for these."""
    assert len(redact(unit * (300_000 // len(unit)))) <= 900_000


def test_importing_it_loads_no_library():
    code = "import sys, trainsleuth.redaction; print(sorted({'pydantic', 'httpx'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_a_token_beside_a_key_id_goes_whole():
    assert redact(f"{SHAPED[0]} {SHAPED[-1]}") == "<redacted> <redacted>"


CUT_OFF_SEQUENCES = ["\x1b", "\x1b[", "\x1b[1;3", "\x9b", "\x1b("]


@pytest.mark.parametrize("cut_off", CUT_OFF_SEQUENCES)
@pytest.mark.parametrize("secret", SHAPED)
def test_an_escape_sequence_that_was_cut_off_does_not_take_a_secret_s_first_letter(secret, cut_off):
    assert redact(f"using {cut_off}{secret} now") == "using <redacted> now"


@pytest.mark.parametrize("cut_off", CUT_OFF_SEQUENCES)
@pytest.mark.parametrize("place", [*PLACES, "curl -s -u li:{} example.com", "sent Bearer {}"])
def test_an_escape_sequence_that_was_cut_off_hides_no_name_of_a_secret(place, cut_off):
    text = place.format(RANDOM)
    for word in re.finditer(r"(?<![\w-])-*[A-Za-z]", text[: text.index(RANDOM)]):
        assert RANDOM[1:] not in redact(text[: word.start()] + cut_off + text[word.start() :])


def test_a_whole_escape_sequence_goes_before_any_word():
    assert strip_controls("\x1b[0mtoken \x1b[?25hf \x1b[Akey \x1b[2Kpassword\x1b(B") == "token f key password"


@pytest.mark.parametrize("secret", SHAPED)
def test_a_whole_escape_sequence_leaves_no_letter_on_a_secret(secret):
    assert {redact(f"\x1b[{last}{secret}") for last in string.ascii_letters} == {"<redacted>"}
