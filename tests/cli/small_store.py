"""Just enough of S3 to write and read objects. Run it only in a network namespace of its own."""

import contextlib
import hashlib
import http.server
import os
import subprocess
import threading
import urllib.parse


class Request(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def serve(self, key, query, body):
        """The status, and the body or the object."""
        store = self.server
        if self.command in ("GET", "HEAD"):
            return (200, store.objects[key]) if key in store.objects else (404, b"")
        if "uploads" in query:
            store.parts = []
            return 200, b"<Result><UploadId>1</UploadId></Result>"
        if "partNumber" in query:
            store.parts.append(body)
        elif self.command == "POST" and store.loses_uploads:
            return 404, b"<Error><Code>NoSuchUpload</Code></Error>"
        elif self.command != "DELETE":
            store.objects[key] = body if self.command == "PUT" else b"".join(store.parts)
        elif not query:
            store.objects.pop(key, None)
        return 200, b""

    def answer(self):
        address = urllib.parse.urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, content = self.serve(address.path[1:], address.query, body)
        headers = {"ETag": f'"{hashlib.sha256(content).hexdigest()}"'}
        if status == 200 and "Range" in self.headers:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            last = min(last, len(content) - 1)
            headers["Content-Range"] = f"bytes {first}-{last}/{len(content)}"
            status, content = 206, content[first : last + 1]
        self.send_response_only(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content * (self.command != "HEAD"))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer


@contextlib.contextmanager
def small_store():
    """It points this process's environment at itself. `objects` maps BUCKET/KEY to the content."""
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Request) as store:
        store.objects, store.loses_uploads = {}, False
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{store.server_port}"
        os.environ["AWS_ACCESS_KEY_ID"] = os.environ["AWS_SECRET_ACCESS_KEY"] = "test"
        threading.Thread(target=store.serve_forever, daemon=True).start()
        yield store
        store.shutdown()
