"""No operation writes a credential to greenroom.yaml or to an eval."""

import pytest
import yaml
from repository import Repository

from greenroom import UsageError
from greenroom.spec.people import Caller
from greenroom.spec.values import dump
from greenroom.workspace.base import Workspace
from greenroom.workspace.operations import operations

HEX_KEY = "A3F9C1D27B6E4058A1B2C3D4E5F60718"
OPAQUE_KEY = "q7Zr2LmX9vKp4TbW"
FORMATTED_KEY = "sk-proj-" + "Ab3dE6gH9jK2mN5pQ8sT1vW4"
ENV_FILE_KEY = "z8x7c6v5b4n3m2"
URL = "http://localhost:1/chat"


@pytest.fixture
def repository(tmp_path):
    repository = Repository(tmp_path)
    repository.write("../.gitignore", "__pycache__\n.env\n")
    repository.write(".env", f"SHOP_TOKEN={ENV_FILE_KEY}\nA1B2C3D4E5=set\n")
    repository.commit()
    repository.git("branch", "idea")
    return repository


def call_operation(repository, name, arguments, release=None):
    operation = operations()[name]
    with Workspace(repository.root, release, Caller("ann", "publish")) as workspace:
        return operation.function(workspace, **operation.read(dump(arguments)))


def build_agent_call(**arguments):
    return "connect_agent", {"name": "bot", "url": URL} | arguments


def build_case_call(**fields):
    return "save_case", {"eval": "main", "case": {"inputs": "Hi", "expected": "Ho"} | fields}


REJECTED_CALLS = [
    ("hunter2", *build_agent_call(url=f"{URL}?api_key=hunter2")),
    ("hunter2", *build_agent_call(url=f"{URL}?q={{{{ message }}}}&Access-Token=hunter2")),
    ("hunter2", *build_agent_call(url=f"{URL}#token=hunter2")),
    ("hunter2", *build_agent_call(url="http://ann:hunter2@localhost:1")),
    (OPAQUE_KEY, *build_agent_call(url=f"{URL}?k={OPAQUE_KEY}")),
    (OPAQUE_KEY, *build_agent_call(url=f"http://localhost:1/webhook/{OPAQUE_KEY}")),
    (HEX_KEY, *build_agent_call(url=f"{URL}/{HEX_KEY}")),
    (HEX_KEY, *build_agent_call(token_variable=HEX_KEY)),
    ("AB12CD34EF56", *build_agent_call(token_variable="KEY_AB12CD34EF56")),
    ("hunter2", *build_agent_call(body={"auth": {"password": "hunter2"}})),
    ("hunter2", *build_agent_call(body={"apiKey": "hunter2", "text": "{{message}}"})),
    ("hunter2", *build_agent_call(body={"headers": {"Authorization": "Bearer hunter2"}})),
    ("4815162342", *build_agent_call(body={"token": 4815162342})),
    (ENV_FILE_KEY, *build_agent_call(body={"shop": ENV_FILE_KEY})),
    (FORMATTED_KEY, *build_agent_call(name=FORMATTED_KEY)),
    (FORMATTED_KEY, "connect_model", {"role": "judge", "model": f"openai:{FORMATTED_KEY}"}),
    (HEX_KEY, "connect_model", {"role": "judge", "model": "openai:a", "key_variable": HEX_KEY}),
    (
        "hunter2",
        "connect_model",
        {"role": "judge", "model": "local", "base_url": f"{URL}?key=hunter2"},
    ),
    (HEX_KEY, "add_channel", {"name": "team", "url_variable": HEX_KEY}),
    (
        FORMATTED_KEY,
        "save_routine",
        {"name": "a", "routine": {"cron": "@daily", "model": FORMATTED_KEY}},
    ),
    ("hunter2", "save_eval", {"eval": "new", "data": {"target": f"{URL}?token=hunter2"}}),
    ("hunter2", "add_template", {"name": "tone", "target": "http://ann:hunter2@localhost:1"}),
    (
        "hunter2",
        "add_cases",
        {"eval": "new", "cases": [{"customer": "Hi"}], "target": f"{URL}?sig=hunter2"},
    ),
    (FORMATTED_KEY, *build_case_call(inputs=f"My key is {FORMATTED_KEY}.")),
    (OPAQUE_KEY, *build_case_call(inputs={"api_key": OPAQUE_KEY})),
    (OPAQUE_KEY, *build_case_call(description=f"curl -H 'Authorization: Bearer {OPAQUE_KEY}'")),
    (OPAQUE_KEY, *build_case_call(mocks={"sign": {"returns": f"{URL}?sig={OPAQUE_KEY}"}})),
    (ENV_FILE_KEY, *build_case_call(expected=ENV_FILE_KEY)),
]


@pytest.mark.parametrize(("secret", "name", "arguments"), REJECTED_CALLS)
def test_a_credential_is_rejected_and_not_quoted(repository, secret, name, arguments):
    state = repository.state()
    with pytest.raises(UsageError, match=r"committed to git|not the key") as caught:
        call_operation(repository, name, arguments)
    assert secret not in str(caught.value)
    assert repository.state() == state


def test_a_credential_is_rejected_in_a_release(repository):
    state = repository.state()
    with pytest.raises(UsageError, match="SHOP_TOKEN"):
        call_operation(repository, *build_agent_call(body={"shop": ENV_FILE_KEY}), release="idea")
    assert repository.state() == state


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        build_agent_call(url=URL + "?api_key=${BOT_KEY}&api-version=2024-10-21&mode=fastReply"),
        build_agent_call(url=f"{URL}/0b5e7a52-91c4-4f0e-8a57-3f1d2c9b6e10?max_tokens=100"),
        build_agent_call(name="token", token_variable="GPT4O_V2_TOKEN"),
        build_agent_call(token_variable="A1B2C3D4E5"),
        build_agent_call(body={"token": "${BOT_KEY}", "session_key": "{{conversation_id}}"}),
        build_agent_call(body={"max_tokens": 100, "author": "Greenroom", "keywords": ["refund"]}),
        ("connect_model", {"role": "judge", "model": "openai:gpt-4o-mini-2024-07-18"}),
        build_case_call(inputs={"password": "hunter2", "link": f"{URL}?token=abc123"}),
        build_case_call(inputs={"order": HEX_KEY}),
    ],
)
def test_variables_identifiers_and_test_data_are_saved(repository, name, arguments):
    commit = repository.git("rev-parse", "HEAD")
    call_operation(repository, name, arguments)
    assert repository.git("rev-parse", "HEAD~") == commit


def test_an_eval_that_has_a_key_can_still_be_edited_and_renamed(repository):
    case = {"id": "leak", "inputs": "Hi", "checks": [{"contains": FORMATTED_KEY}]}
    repository.eval(target="flow:main", cases=[case])
    call_operation(repository, "tag_eval", {"eval": "main", "tags": ["kept"]})
    call_operation(repository, "rename_eval", {"eval": "main", "to": "other"})
    assert yaml.safe_load((repository.root / "evals/other.yaml").read_text())["cases"] == [case]


def test_capture_masks_a_signed_address(repository):
    messages = [
        {"role": "user", "content": f"The link {URL}?sig={OPAQUE_KEY} does not open"},
        {"role": "assistant", "content": "Sorry."},
    ]
    repository.write("chat.jsonl", dump({"id": "chat", "messages": messages}))
    [trace] = repository.json("import", "conversations", "chat.jsonl")["traces"]
    repository.cli("capture", trace["id"], "--into", "real", "--target", "flow:main")
    assert "?sig=masked-key-1 does not" in (repository.root / "evals/real.yaml").read_text()
