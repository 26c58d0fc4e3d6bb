"""A scorer for the `http` provider, in the standard library alone. Put your model in `score`.

python examples/scorer/server.py [PORT]
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def score(request, candidate):
    """On 0 to 1: mostly the query's words in the title, then the rating and a favourite brand."""
    fields = candidate["fields"]  # A field that the item lacks is left out.
    asked = set(request["query"].lower().split())
    match = len(asked & set(str(fields.get("title", "")).lower().split())) / max(len(asked), 1)
    rating = fields.get("rating")
    stars = min(max(rating, 0), 5) if isinstance(rating, int | float) else 0
    favourite = request.get("user", {}).get("attributes", {}).get("favourite_brand")
    is_favourite = favourite is not None and fields.get("brand") == favourite
    return 0.7 * match + 0.1 * stars / 5 + 0.2 * is_favourite


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # Keeps connections open between calls.
    disable_nagle_algorithm = True  # Or each reply waits 40 ms after its headers.

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps({"scores": [score(request, one) for one in request["candidates"]]})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 9000
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}/score", flush=True)
        server.serve_forever()
