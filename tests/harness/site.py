"""A web site on a loopback address, whose answers a test writes."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        with suppress(OSError):  # The client may hang up.
            self.server.pages.get(self.path, answer(status=404))(self)

    do_POST = do_GET

    def log_message(self, *_):
        pass


def answer(body=b"", status=200, **headers):
    """A page that always gives this answer. Underscores in the names of headers stand for hyphens."""

    def respond(request):
        request.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            if value is not None:
                request.send_header(name.replace("_", "-"), value)
        request.end_headers()
        request.wfile.write(body)

    return respond


def dripping(request):
    """A page that sends a byte now and then, until the site closes."""
    answer(Content_Length=10**5)(request)
    while not request.server.closing.wait(0.05):
        request.wfile.write(b"x")


class Site(ThreadingHTTPServer):
    """`pages` maps each path to a function of the request, and `requests` lists what has come."""

    request_queue_size = 128

    def __init__(self, host):
        super().__init__((host, 0), _Handler)
        self.pages, self.requests, self.closing = {}, [], threading.Event()

    def url(self, path):
        return f"http://{self.server_address[0]}:{self.server_port}{path}"

    def add(self, path, page):
        self.pages[path] = page
        return self.url(path)


@contextmanager
def serve(host="127.0.0.1", tls=None):
    with Site(host) as site:
        if tls:
            site.socket = tls.wrap_socket(site.socket, server_side=True)
        thread = threading.Thread(target=site.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield site
        finally:
            site.closing.set()
            site.shutdown()
            thread.join()
