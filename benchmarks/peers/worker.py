"""What the peers' workers share. Each runs in its peer's environment, and answers line by line.

A line in is {"query", "texts"}. A line out is {"outputs", "seconds"}, timed here so that the pipe
costs the peer nothing. A line {"samples": [[query, texts], …]} lets the peer tune itself.
"""

import json
import sys
import time


def serve(load, tune=lambda samples: None):
    """`load` takes the command's arguments, and returns a function of a query and texts."""
    answers, sys.stdout = sys.stdout, sys.stderr  # The libraries print as they load.
    run = load(*sys.argv[1:])
    for line in sys.stdin:
        request, answer = json.loads(line), {}
        if "samples" in request:
            tune(request["samples"])
        else:
            began = time.perf_counter()
            outputs = run(request["query"], request["texts"])
            answer = {"seconds": time.perf_counter() - began, "outputs": outputs.tolist()}
        print(json.dumps(answer), file=answers, flush=True)
