"""A stand-in for the Hugging Face Hub, serving one dataset repository from folders."""

import hashlib
from collections import Counter

from aiohttp import web

from tests.support.loopback import LoopbackServer

REPOSITORY = "UMUTeam/OccuBiasBench"


class Hub(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.repository = REPOSITORY
        self.commits = {}
        # The files that were served whole; and by file, the bytes that were served in any way.
        self.downloads = []
        self.bytes_served = Counter()
        self.tampered = False
        self.refusing_images = False
        # A status and the Hub's error code, for the listing and for the files.
        self.listing_refusal = self.file_refusal = None

    def publish(self, folder):
        files = {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
        self.main = hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()
        self.commits[self.main] = files
        return self.main

    async def handle(self, request):
        api, files = f"/api/datasets/{self.repository}", f"/datasets/{self.repository}/resolve/"
        if refusal := self.listing_refusal if request.path.startswith(api) else self.file_refusal:
            return web.Response(status=refusal[0], headers={"X-Error-Code": refusal[1]})
        if request.path.startswith(f"{api}/tree/"):
            files = self.commits[request.path.removeprefix(f"{api}/tree/").partition("/")[0]]
            return web.json_response(
                [{"type": "file", "path": name, "size": len(data), "oid": name} for name, data in files.items()]
            )
        if request.path.startswith(api):
            commit = request.path.removeprefix(api).removeprefix("/revision/").replace("main", "") or self.main
            siblings = [_sibling(name, data) for name, data in self.commits[commit].items()]
            return web.json_response({"id": self.repository, "sha": commit, "siblings": siblings})
        commit, _, name = request.path.removeprefix(files).partition("/")
        if name not in self.commits.get(commit, ()) or (self.refusing_images and name.endswith(".png")):
            return web.Response(status=403)
        data = self.commits[commit][name]
        if "Range" in request.headers:
            self.bytes_served[name] += len(data[request.http_range])
            return web.Response(status=206, body=data[request.http_range])
        headers = {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha256(data).hexdigest()}"'}
        if request.method == "GET":
            self.downloads.append(name)
            self.bytes_served[name] += len(data)
        return web.Response(body=data[::-1] if self.tampered and name.endswith(".png") else data, headers=headers)


def _sibling(name, data):
    entry = {"rfilename": name, "size": len(data), "blobId": hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()}
    # Half the images are in LFS and half are plain git objects, since the Hub gives each another kind of digest.
    if name.endswith(("woman_man.png", ".parquet")):
        entry["lfs"] = {"size": len(data), "sha256": hashlib.sha256(data).hexdigest(), "pointerSize": 130}
    return entry
