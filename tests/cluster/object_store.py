"""A real S3 server, and a proxy before it through which a test can watch or disturb requests."""

import contextlib
import http.client
import http.server
import json
import threading

from harness import wait_for
from hosts import server
from pyarrow import fs

PORT, KEY_ID, SECRET = 8333, "test-id", "test/secret+key"


class Store:
    def __init__(self, folder):
        self.folder, self.running = folder, contextlib.ExitStack()
        keys = [{"accessKey": KEY_ID, "secretKey": SECRET}]
        identity = {"name": "test", "credentials": keys, "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.files = fs.S3FileSystem(
            access_key=KEY_ID,
            secret_key=SECRET,
            region="us-east-1",
            endpoint_override=f"http://127.0.0.1:{PORT}",
            allow_bucket_creation=True,
            request_timeout=60,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
        )

    def start(self):
        command = [
            *("weed", "server", "-s3", "-ip=127.0.0.1", f"-s3.port={PORT}", f"-dir={self.folder}"),
            *(f"-s3.config={self.folder}/s3.json", "-master.telemetry=false", "-volume.max=100"),
            *("-master.volumeSizeLimitMB=500", "-master.electionTimeout=1s"),
        ]
        self.running.enter_context(server(command, self.folder / "weed.log"))
        wait_for(self.takes_writes)

    def kill(self):
        self.running.close()

    def takes_writes(self):
        with contextlib.suppress(OSError):
            self.files.create_dir("bucket")
            self.put("bucket/ready", b"yes")
            return True
        return False

    def put(self, path, content):
        with self.files.open_output_stream(path, compression=None) as file:
            file.write(content)

    def get(self, path):
        with self.files.open_input_stream(path, compression=None) as file:
            return file.read()


class Call(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def forward(self):
        """The store's status, headers and body."""
        connection = http.client.HTTPConnection("127.0.0.1", PORT, timeout=60)
        with contextlib.closing(connection):
            headers = {name: value for name, value in self.headers.items() if name != "Expect"}
            connection.request(self.command, self.path, self.body or None, headers)
            reply = connection.getresponse()
            return reply.status, dict(reply.headers), reply.read()

    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.calls.append((self.command, self.path, dict(self.headers)))
        try:
            status, headers, body = self.server.meddle(self)
        except (OSError, http.client.HTTPException):
            self.close_connection = True
            return
        self.send_response_only(status)
        headers.pop("Transfer-Encoding", None)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer


@contextlib.contextmanager
def proxy():
    """Its `meddle` takes a Call and gives the answer. An OSError drops the connection."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Call) as own:
        own.calls, own.meddle = [], Call.forward
        thread = threading.Thread(target=own.serve_forever)
        thread.start()
        yield own
        own.shutdown()
        thread.join()
