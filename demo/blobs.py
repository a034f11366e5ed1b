"""Just enough of Blob Storage for the demo, which must run without Node.js. The tests use Azurite."""

from urllib.parse import unquote

from demo.server import Reply, Request


class BlobApi:
    def __init__(self, blobs: dict[str, bytes]) -> None:
        self.blobs = blobs

    def __call__(self, request: Request) -> Reply:
        name = unquote(request.path).removeprefix("/demo/")
        if request.method == "PUT":
            if name in self.blobs:
                return Reply(409, headers={"x-ms-error-code": "BlobAlreadyExists"})
            self.blobs[name] = request.body
            return Reply(201)
        if (content := self.blobs.get(name)) is None:
            return Reply(404, headers={"x-ms-error-code": "BlobNotFound"})
        headers = {
            "x-ms-blob-type": "BlockBlob",
            "Content-Range": f"bytes 0-{len(content) - 1}/{len(content)}",
        }
        return Reply(200 if request.method == "HEAD" else 206, content, headers)
