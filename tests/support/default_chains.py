"""The clouds' default credential chains ask a metadata server, so no test may run one."""

import os
from importlib.util import find_spec

_ENTRANCES = (
    "botocore.session.Session.get_credentials",
    "botocore.credentials.ContainerProvider.load",
    "botocore.credentials.InstanceMetadataProvider.load",
    "google.auth.default",
    "azure.identity.DefaultAzureCredential.__init__",
    "azure.identity.ManagedIdentityCredential.__init__",
)
# For services in other processes, which the stand-ins do not reach: no metadata server, and none of the user's logins.
_VARIABLES = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "NO_GCE_CHECK": "true",
    "CLOUDSDK_CONFIG": os.devnull,
    "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
}
_attempts = []


def disarm(patch):
    for name, value in _VARIABLES.items():
        patch.setenv(name, value)
    for entrance in _ENTRANCES:
        if find_spec(entrance.partition(".")[0]):
            patch.setattr(entrance, _stand_in(entrance))


def take_attempts():
    taken = set(_attempts)
    _attempts.clear()
    return taken


def _stand_in(entrance):
    def refuse(*arguments, **options):
        _attempts.append(entrance)
        raise RuntimeError("the tests run no default chain")

    return refuse
