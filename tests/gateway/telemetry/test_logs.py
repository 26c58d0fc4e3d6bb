import json
import subprocess
import sys

PRELUDE = """
import asyncio, logging, threading, warnings, structlog
from gateway.telemetry.logs import configure_logs, log_crashes
configure_logs()
log_crashes()
log = structlog.get_logger()
SECRET = "hunter" + "2"
def fail(*_):
    try:
        {}[SECRET]
    except KeyError:
        raise ValueError(SECRET)
"""


def logged(script):
    done = subprocess.run([sys.executable, "-c", PRELUDE + script], capture_output=True, text=True)
    assert "hunter2" not in done.stderr
    return [json.loads(line) for line in done.stderr.splitlines()]


def test_every_way_to_fail_gives_json_without_the_message():
    lines = logged("""
try:
    fail()
except ValueError:
    log.exception("ours")
    logging.getLogger("theirs").exception("sending %s failed %d times", SECRET, 3)
async def main():
    asyncio.get_running_loop().call_soon(fail, SECRET)
    await asyncio.sleep(0)
asyncio.run(main())
thread = threading.Thread(target=fail)
thread.start()
thread.join()
fail()
""")
    assert [line["event"] for line in lines] == [
        "ours",
        "sending [str] failed 3 times",
        "Exception in callback fail",
        "a thread crashed",
        "crashed",
    ]
    for line in lines:
        assert line["exception"].startswith("ValueError\n")
        assert "in fail\nafter KeyError" in line["exception"]


def test_the_aggregators_subprocess_fails_in_the_same_way():
    (line,) = logged("""
from gateway.aggregation.subprocess import AggregatorProcess
class Nowhere:
    location = (SECRET, None)
asyncio.run(AggregatorProcess(Nowhere, leader=1)._run())
""")
    assert line["exception"].startswith("AttributeError\n")


def test_libraries_join_in_once_and_their_debugging_stays_out():
    lines = logged("""
from huggingface_hub.utils import logging as hub
hub.get_logger("huggingface_hub.file_download").warning("slow")
warnings.warn("dated")
logging.getLogger("openai").setLevel("DEBUG")
logging.getLogger("openai").debug(SECRET)
logging.getLogger("proxy").error(f"no answer from https://me:{SECRET}@proxy")
""")
    assert [line["logger"] for line in lines] == [
        "huggingface_hub.file_download",
        "py.warnings",
        "proxy",
    ]


def test_a_flood_is_counted_and_drowns_nothing():
    *lines, summary = logged("""
for number in range(2000):
    log.warning("same", provider="jina")
    log.warning("varied", reason=str(number))
log.warning("same", provider="cohere")
""")
    events = [line["event"] for line in lines]
    assert (events.count("same"), events.count("varied")) == (4, 100)
    assert lines[-1]["provider"] == "cohere"
    assert summary["of"] == {"same": 1997, "varied": 1900}


def test_a_full_pipe_blocks_neither_work_nor_the_exit():
    script = PRELUDE + "for number in range(8000): log.info(str(number), padding='x' * 200)"
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as process:
        assert process.wait(60) == 0
