"""Debian's Firefox, driven over WebDriver BiDi. Playwright works only with its own build."""

import asyncio
import base64
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from tornado.websocket import websocket_connect


class FirefoxTab:
    """As much of Playwright's `Page` as the tests use."""

    def __init__(self, exchange):
        self.exchange = exchange
        self._send("session.new", capabilities={})
        self.context = self._send("browsingContext.create", type="tab")["context"]

    def _send(self, method, **params):
        reply = json.loads(self.exchange(json.dumps({"id": 1, "method": method, "params": params})))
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
    # Playwright keeps an event loop running in the tests' thread, so this one has its own.
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process,
        ThreadPoolExecutor(1) as thread,
        closing(asyncio.new_event_loop()) as loop,
    ):

        def wait_for(start):
            async def step():
                return await asyncio.wait_for(start(), 120)

            return thread.submit(loop.run_until_complete, step()).result()

        def exchange(message):
            wait_for(lambda: socket.write_message(message))
            return wait_for(socket.read_message)

        try:
            address = next(line for line in process.stderr if "ws://" in line).split()[-1]
            socket = wait_for(lambda: websocket_connect(f"{address}/session"))
            yield FirefoxTab(exchange)
        finally:
            process.terminate()
