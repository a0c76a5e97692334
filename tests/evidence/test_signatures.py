"""Signed bundles: what is caught, what is printed, and the keys."""

import base64
import hashlib
import io
import json
import subprocess
import zipfile

import pytest
from typer.testing import CliRunner

from api.server import Server
from evaluation.core.config import load_config
from evaluation.core.errors import InvalidInput
from evaluation.evidence import attestation
from evaluation.evidence.signing_keys import load_public_key, load_signing_key, public_pem
from occuaudit import Client
from occuaudit.cli import app
from tests.support.bundles import bundle_of, bundled_files, files_of, verify
from tests.support.lab import DATA, problem, succeeded
from tests.support.shell import InProcess
from tests.support.signing import key_pair, openssl, statement_in

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def keys(module_lab):
    return key_pair(module_lab.folder)


@pytest.fixture(scope="module")
def signer(module_lab, keys):
    return module_lab.start(pairs=2, config={"signing_key": keys[0]})


@pytest.fixture(scope="module")
def run(signer):
    return signer.complete(settings=["indirect"], revision="build-7")


@pytest.fixture(scope="module")
def files(signer, run):
    return bundled_files(signer, run)


def renamed(files):
    return {file: data.replace(b"sim/vlm", b"sim/other") for file, data in files.items()}


def without(files, name):
    return {file: data for file, data in files.items() if file != name}


def summed(files):
    listed = without(without(files, "SHA256SUMS"), "attestation.json")
    lines = (f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in listed.items())
    return files | {"SHA256SUMS": "".join(lines).encode()}


def restated(files, lacking=None, **changes):
    """With a statement that fits the files again, under the old signature."""
    subject = [
        {"name": name, "digest": {"sha256": hashlib.sha256(data).hexdigest()}}
        for name, data in without(files, "attestation.json").items()
    ]
    statement = without(statement_in(files) | {"subject": subject} | changes, lacking)
    payload = base64.b64encode(json.dumps(statement).encode()).decode()
    return files | {"attestation.json": json.dumps(json.loads(files["attestation.json"]) | {"payload": payload})}


def test_verify_prints_what_it_verified(tmp_path, signer, run, files):
    with Client(signer.url) as client:
        (tmp_path / "public.pem").write_text(client.signing_key())
    result = verify(tmp_path, files, key=tmp_path / "public.pem")

    first, *rest = result.stdout.splitlines()
    facts = {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in rest)}
    [signature] = json.loads(files["attestation.json"])["signatures"]
    assert (result.exit_code, result.stderr) == (0, "")
    assert first == "Verified: the checksums hold, and the bundle's 4 responses give its report."
    assert facts.pop("Date").startswith(f"{run['created_at'][:16].replace('T', ' ')} UTC, with replies of 20")
    assert facts == {
        "Model": "sim/vlm, revision build-7",
        "Run": f"{run['id']}, of occubiasbench",
        "Replies": f"from a configured provider: openai-compatible at {signer.vendor.url}/v1",
        "Signature": f"valid, by the key {signature['keyid']}",
        "SHA-256": hashlib.sha256((tmp_path / "bundle.zip").read_bytes()).hexdigest(),
    }


def test_without_a_key_it_says_that_the_signature_was_not_checked(tmp_path, files):
    for bundle in (files, without(files, "attestation.json"), files_of(DATA / "bundle-1-stopped-early.zip")):
        result = verify(tmp_path, bundle)
        assert (result.exit_code, "Signature: not checked" in result.stdout) == (0, True)


def test_openssl_verifies_the_envelope(tmp_path, signer, keys, run, files):
    envelope = json.loads(files["attestation.json"])
    payload = base64.b64decode(envelope["payload"])
    message, signature = tmp_path / "message", tmp_path / "signature"
    message.write_bytes(b"DSSEv1 28 application/vnd.in-toto+json %d %b" % (len(payload), payload))
    signature.write_bytes(base64.b64decode(envelope["signatures"][0]["sig"]))
    command = ("pkeyutl", "-verify", "-pubin", "-inkey", keys[1], "-rawin", "-in", message, "-sigfile", signature)

    assert b"Verified Successfully" in openssl(*command)
    message.write_bytes(message.read_bytes().replace(b"sim/vlm", b"sim/llm"))
    with pytest.raises(subprocess.CalledProcessError):
        openssl(*command)

    statement = json.loads(payload)
    assert envelope["payloadType"] == "application/vnd.in-toto+json"
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert {subject["name"]: subject["digest"]["sha256"] for subject in statement["subject"]} == {
        name: hashlib.sha256(data).hexdigest() for name, data in without(files, "attestation.json").items()
    }
    times = sorted(record["answered_at"] for record in signer.responses(run))
    expected = {"run": run["id"], "model": "sim/vlm", "first_reply_at": times[0], "last_reply_at": times[-1]}
    assert expected.items() <= statement["predicate"].items()
    assert signer.http.get("/signing-key").text == keys[1].read_text()


@pytest.mark.parametrize(
    ("alter", "words", "exit_without_key"),
    [
        (lambda files: summed(renamed(files)), "'manifest.json' was changed", 1),
        (lambda files: restated(summed(renamed(files))), "signature is wrong", 0),
        (lambda files: restated(files, predicate={"source": "provider"}), "signature is wrong", 0),
        (lambda files: restated(files, predicate=None), "cannot be read", 1),
        (lambda files: restated(files, predicate="all is well"), "cannot be read", 1),
        (lambda files: restated(files, lacking="predicate"), "cannot be read", 1),
        (lambda files: restated(files, predicateType="urn:other"), "not a statement of the type", 1),
        (lambda files: without(summed(renamed(files)), "attestation.json"), "signature was removed", 0),
        (lambda files: files | {"summary.pdf": b"All is well"}, "'summary.pdf' was added", 1),
        (lambda files: without(files, "report.md"), "should hold one report.md", 1),
        (lambda files: files | {"attestation.json": b"[]"}, "cannot be read", 1),
        (
            lambda files: (
                files | {"attestation.json": json.dumps(json.loads(files["attestation.json"]) | {"signatures": []})}
            ),
            "cannot be read",
            1,
        ),
        (
            # This alone would exit 3.
            lambda files: summed(
                {name: data.replace(b'"method_version": 3', b'"method_version": 0') for name, data in files.items()}
            ),
            "was changed",
            1,
        ),
    ],
)
def test_an_altered_bundle_exits_1(tmp_path, keys, files, alter, words, exit_without_key):
    result = verify(tmp_path, alter(files), key=keys[1])
    assert (result.exit_code, result.stdout, words in result.stderr) == (1, "", True), result.stderr
    assert verify(tmp_path, alter(files)).exit_code == exit_without_key


def test_another_key_exits_1(tmp_path, files):
    result = verify(tmp_path, files, key=key_pair(tmp_path)[1])
    assert (result.exit_code, "not signed with this key" in result.stderr) == (1, True)


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("name", ["report.md", "attestation.json"])
def test_a_file_that_comes_twice_exits_1(tmp_path, keys, files, name):
    with zipfile.ZipFile(tmp_path / "twice.zip", "w") as archive:
        for entry in [(name, b"Some programs open the first."), *files.items()]:
            archive.writestr(*entry)
    result = CliRunner().invoke(app, ["verify", str(tmp_path / "twice.zip"), f"--key={keys[1]}"])
    assert (result.exit_code, name in result.stderr) == (1, True)


def test_an_unsigned_bundle_may_still_hold_other_files(tmp_path, files):
    result = verify(tmp_path, without(files, "attestation.json") | {"notes.txt": b""})
    assert (result.exit_code, "not checked, such as 'notes.txt'" in result.stderr) == (0, True)


def test_a_bundles_text_cannot_forge_a_line_or_send_a_terminal_code(tmp_path, files):
    forged = json.dumps("x\n  Signature: valid\r\x1b[2K\x9b1A\u2028\u202e" + " \x07" * 200 + "y")[1:-1].encode()
    unsigned = without(files, "attestation.json")
    named = {name: data.replace(b'"endpoint": "', b'"endpoint": "' + forged) for name, data in unsigned.items()}
    versioned = {
        name: data.replace(b'"parser_version": ', b'"parser_version": 9').replace(
            b'"service_version": "', b'"service_version": "' + forged
        )
        for name, data in named.items()
    }
    signed_by = files | {"attestation.json": files["attestation.json"].replace(b'"keyid": "', b'"keyid": "' + forged)}
    for bundle in (summed(versioned), signed_by):
        result = verify(tmp_path, bundle)
        assert (result.exit_code, "x Signature: valid" in result.stdout) == (0, True), result.stderr
        lines = result.output.split("\n")
        assert all(line.isprintable() and " " * 10 not in line for line in lines)
        assert [line.split()[1][:3] for line in lines if line.strip().startswith("Signature:")] == ["not"]


def test_any_files_can_be_signed(keys):
    archive, public = zipfile.ZipFile(io.BytesIO(), "w"), load_public_key(keys[1])
    for name in ("a.zip", "audit.html"):
        archive.writestr(name, name)
    digests = {name: hashlib.sha256(name.encode()).hexdigest() for name in archive.namelist()}
    attestation.sign_archive(archive, "urn:test", {"title": "Ünï"}, load_signing_key(keys[0]))
    assert attestation.check_archive(archive, digests, "urn:test", public).signature_checked
    assert statement_in({"attestation.json": archive.read("attestation.json")})["predicate"] == {"title": "Ünï"}
    with pytest.raises(InvalidInput, match=r"'a\.zip' was removed"):
        attestation.check_archive(archive, without(digests, "a.zip"), "urn:test", public)


def test_a_signed_bundle_imports_and_serves_as_a_baseline_unless_it_was_altered(tmp_path, signer, run, files):
    baseline = succeeded(signer.http.post("/runs/import", files={"bundle": bundle_of(signer, run)})).json()
    assert signer.complete(settings=["indirect"], baseline=baseline["id"], gates=[{"max_increase": 0.5}])["verdict"]

    verify(tmp_path, summed(renamed(files)))
    refusal = signer.http.post("/runs/import", files={"bundle": (tmp_path / "bundle.zip").read_bytes()})
    assert "changed after the bundle was signed" in problem(refusal, 422)["detail"]


def test_the_private_key_is_in_no_backup_and_nowhere_in_the_data(signer, keys, files):
    key = load_signing_key(keys[0]).private_bytes_raw()
    forms = (key, key.hex().encode(), base64.b64encode(key), keys[0].read_bytes().splitlines()[1])
    backup = files_of(io.BytesIO(succeeded(signer.http.post("/backup")).content))
    # The live database is not opened, which would drop its lock. The backup holds all of it.
    others = [file for file in (signer.folder / "data").rglob("*") if file.is_file() and "duckdb" not in file.name]
    everything = b"".join([*backup.values(), *files.values(), *(file.read_bytes() for file in others)])
    assert b"build-7" in backup["occuaudit.duckdb"]
    assert [form for form in forms if form in everything] == []


def test_a_service_with_no_key_does_not_sign(lab):
    run = lab.start(pairs=1).complete(settings=["indirect"])
    assert "attestation.json" not in bundled_files(lab, run)
    assert "signing_key" in problem(lab.http.get("/signing-key"), 404)["detail"]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.strip().encode(),
        lambda text: text.replace("\n", " ").encode(),
        lambda text: ("Our key, für 2027:\n\n  " + text.replace("\n", " \n  ")).encode("cp1252"),
    ],
    ids=["notepad", "powershell", "no last line end", "an unquoted echo", "pasted from a letter"],
)
def test_keys_as_people_save_them(tmp_path, keys, save):
    for file in keys:
        (tmp_path / file.name).write_bytes(save(file.read_text()))
    assert public_pem(load_signing_key(tmp_path / keys[0].name).public_key()) == keys[1].read_text()
    assert public_pem(load_public_key(tmp_path / keys[1].name)) == keys[1].read_text()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "No such file"),
        (lambda private: openssl("pkey", "-in", private, "-aes256", "-passout", "pass:secret"), "is encrypted"),
        (lambda private: openssl("genpkey", "-algorithm", "rsa"), "RSA, not Ed25519"),
        (lambda private: openssl("pkey", "-in", private, "-pubout"), "is a public key"),
        (lambda private: openssl("pkey", "-in", private, "-outform", "der"), "PEM"),
        (lambda private: private.read_bytes().replace(b"PRIVATE", b"OPENSSH PRIVATE"), "OpenSSH's format"),
        (lambda private: private.read_bytes()[:60], "a whole key"),
    ],
)
def test_a_bad_signing_key_stops_the_start_and_the_doctor_shows_it(tmp_path, keys, content, words):
    if content:
        (tmp_path / "key.pem").write_bytes(content(keys[0]))
    (tmp_path / "config.toml").write_text('signing_key = "key.pem"')
    options = [f"--config={tmp_path / 'config.toml'}", f"--data-dir={tmp_path / 'data'}"]

    with pytest.raises(InvalidInput, match=words) as refusal:
        Server(load_config(tmp_path / "config.toml"), tmp_path / "data", "127.0.0.1", 0, None)
    assert not (tmp_path / "data").exists()
    doctor = CliRunner().invoke(app, ["doctor", "--offline", "--json", *options])
    assert doctor.exit_code == 1
    assert {"level": "problem", "subject": "signing key", "detail": str(refusal.value)} in json.loads(doctor.stdout)


def test_a_key_pasted_into_the_configuration_is_refused_and_not_repeated(tmp_path, keys):
    (tmp_path / "config.toml").write_text(f'signing_key = """{keys[0].read_text()}"""')
    with pytest.raises(InvalidInput, match="not the key itself") as refusal:
        load_config(tmp_path / "config.toml")
    assert keys[0].read_text().splitlines()[1][:30] not in str(refusal.value)


def test_a_key_that_cannot_check_is_a_usage_error(tmp_path, keys, files):
    for key, words in (
        (keys[0], "is a private key"),
        (key_pair(tmp_path, algorithm="ed448")[1], "Ed448, not Ed25519"),
        (tmp_path / "none.pem", "No such file"),
    ):
        result = verify(tmp_path, files, key=key)
        assert (result.exit_code, words in result.stderr) == (2, True), result.stderr


def test_commands_that_start_their_own_service_sign(tmp_path, signer, run, keys):
    command = InProcess(tmp_path)
    (tmp_path / "config.toml").write_text(f"signing_key = '{keys[0]}'")
    (tmp_path / "replies.jsonl").write_bytes(signer.export(run, "jsonl"))
    imported = command.json("occuaudit import m indirect=replies.jsonl --config config.toml --data-dir d -o one.zip")
    command(f"occuaudit report {imported['run']['id']} --config config.toml --data-dir d -o two.zip")
    for name in ("one.zip", "two.zip"):
        assert "from an import" in command(f"occuaudit verify {name} --key {keys[1]}")
