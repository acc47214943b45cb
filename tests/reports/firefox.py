"""Debian's Firefox, driven over WebDriver BiDi. Playwright works only with its own build."""

import base64
import json
import subprocess
from contextlib import contextmanager

from websockets.sync.client import connect


class FirefoxTab:
    """As much of Playwright's `Page` as the tests use."""

    def __init__(self, socket):
        self.socket = socket
        self._send("session.new", capabilities={})
        self.context = self._send("browsingContext.create", type="tab")["context"]

    def _send(self, method, **params):
        self.socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        reply = json.loads(self.socket.recv(timeout=120))
        assert reply["type"] == "success", reply
        return reply["result"]

    def goto(self, url):
        self._send("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def set_viewport_size(self, size):
        self._send("browsingContext.setViewport", context=self.context, viewport=size)

    def evaluate(self, function):
        script = f"Promise.resolve(({function})()).then(value => JSON.stringify(value ?? null))"
        call = {"expression": script, "awaitPromise": True}
        reply = self._send("script.evaluate", target={"context": self.context}, **call)
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def pdf(self, path, format):
        assert format == "A4"
        page = {"width": 21, "height": 29.7}
        printed = self._send("browsingContext.print", context=self.context, page=page)
        path.write_bytes(base64.b64decode(printed["data"]))


@contextmanager
def firefox_tab(program, profile):
    command = [program, "--headless", "--profile", profile, "--remote-debugging-port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(line for line in process.stderr if "ws://" in line).split()[-1]
            with connect(f"{address}/session", max_size=None, proxy=None) as socket:
                yield FirefoxTab(socket)
        finally:
            process.terminate()
