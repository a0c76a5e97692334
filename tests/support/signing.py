"""Keys from the openssl command, as an operator makes them."""

import base64
import json
import subprocess


def openssl(*arguments):
    return subprocess.run(["openssl", *map(str, arguments)], check=True, capture_output=True).stdout


def key_pair(folder, name="signing", algorithm="ed25519"):
    private, public = folder / f"{name}.pem", folder / f"{name}.pub.pem"
    openssl("genpkey", "-algorithm", algorithm, "-out", private)
    openssl("pkey", "-in", private, "-pubout", "-out", public)
    return private, public


def statement_in(files):
    return json.loads(base64.b64decode(json.loads(files["attestation.json"])["payload"]))
