"""Headless Chromium, driven through its debugging pipe. It opens files, and resolves no host."""

import json
import os
import select
import shutil
import subprocess

PROGRAM = shutil.which("chromium-headless-shell")
_FLAGS = [
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-sandbox",  # It does not start as root, or in most containers, with one.
]


class Browser:
    def __init__(self, folder):
        # It reads commands from descriptor 3, and answers on 4.
        self._process = subprocess.Popen(
            [
                "sh",
                "-c",
                'exec "$@" 3<&0 4>&1 >&2',
                "sh",
                PROGRAM,
                *_FLAGS,
                f"--user-data-dir={folder}",
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )
        self._unread, self._sent, self._session, self._events = b"", 0, {}, []
        tab = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **tab, flatten=True)
        for domain in ("Page", "Network", "Runtime", "Log"):
            self.send(f"{domain}.enable")

    def close(self):
        self._process.stdin.close()
        self._process.wait(timeout=60)
        self._process.stdout.close()

    def send(self, method, **params):
        self._sent += 1
        command = {"id": self._sent, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        while (answer := self._receive()).get("id") != self._sent:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def open(self, path, width=1200, scheme="light"):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **screen)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.send("Emulation.setEmulatedMedia", features=features)
        self._events.clear()
        self.send("Page.navigate", url=path.as_uri())
        while not self.events("Page.loadEventFired"):
            self._receive()

    def evaluate(self, script):
        answer = self.send(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        """What a reader sees of each such element."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        texts = self.evaluate(f"{found}.filter(e => e.checkVisibility()).map(e => e.innerText)")
        return [" ".join(text.split()) for text in texts]

    def click(self, selector):
        """Every such element. Returns once the page has been drawn again."""
        self.evaluate(f"document.querySelectorAll({json.dumps(selector)}).forEach(e => e.click())")
        self.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    def events(self, method):
        """Since the page was opened."""
        return [event["params"] for event in self._events if event.get("method") == method]

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], 60)[0], "the browser is silent"
            more = os.read(self._process.stdout.fileno(), 1 << 20)
            assert more, "the browser has ended"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        self._events.append(json.loads(message))
        return self._events[-1]
