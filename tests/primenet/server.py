"""A mock of PrimeNet on loopback, written from what its clients send and expect.

It also serves the download of AutoPrimeNet. It agrees with the clients, not provably with PrimeNet.
"""

import email
import hashlib
import json
import secrets
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from urllib.parse import parse_qsl, urlsplit

BUSY, NO_SUCH_USER, NO_ASSIGNMENT, UNKNOWN_ID = 3, 21, 40, 43
USER, CREDIT = "tester", 12.5


def prp_offer(p):
    return {"w": 150, "n": p, "A": 1, "b": 2, "c": -1, "sf": 70, "saved": 0, "dc": 1}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fields = dict(parse_qsl(url.query))
        if body:
            form = f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + body
            fields["Data"] = email.message_from_bytes(form).get_payload(0).get_payload(decode=True)
        reply = self.server.answer(fields.get("t") or url.path.strip("/").split("/")[-1], fields)
        if reply is not None:
            with suppress(OSError):  # the client may have been killed
                self.send_response(200)
                self.send_header("Content-Length", str(len(reply)))
                self.end_headers()
                self.wfile.write(reply)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class PrimeNet(ThreadingHTTPServer):
    """A request's kind is its field `t`, or else the last word of its path."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # What it has to give.
        self.script, self.offers, self.cert_offers, self.cert_start = b"", [], [], b""
        self.unknown_users_are_anonymous = False
        # Faults.
        self.is_down = False  # it then drops each connection
        self.busy = []  # kinds of request, each of which is turned away once
        self.before_reply = lambda kind, fields: None
        # What it has seen.
        self.requests, self.assigned, self.results, self.proofs = [], {}, [], {}

    def __enter__(self):
        Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def seen(self, kind):
        return [fields for its_kind, fields in self.requests if its_kind == kind]

    def answer(self, kind, fields):
        if self.is_down:
            return None
        self.requests.append((kind, fields))
        if kind in self.busy:
            self.busy.remove(kind)
            reply = BUSY
        else:
            reply = getattr(self, f"_{kind.removesuffix('.py')}")(fields)
        self.before_reply(kind, fields)
        if isinstance(reply, int):
            reply = {"pnErrorResult": reply, "pnErrorDetail": "The mock says no"}
        if isinstance(reply, dict):
            reply = {"pnErrorResult": 0, "pnErrorDetail": "SUCCESS"} | reply
            return (
                "".join(f"{key}={value}\n" for key, value in reply.items()).encode() + b"==END==\n"
            )
        return reply

    def _autoprimenet(self, fields):
        return self.script

    def _uc(self, fields):
        user = fields["u"] if fields["u"] == USER else "ANONYMOUS"
        if user != fields["u"] and not self.unknown_users_are_anonymous:
            return NO_SUCH_USER
        return {"g": fields["g"], "u": user, "un": user, "cn": fields["cn"], "od": 0}

    def _po(self, fields):
        return {"od": 0}

    def _ga(self, fields):
        offers = self.cert_offers if "cert" in fields else self.offers
        if not offers:
            return NO_ASSIGNMENT
        aid = secrets.token_hex(16).upper()
        self.assigned[aid] = offers.pop(0)
        return self.assigned[aid] | {"k": aid}

    def _ap(self, fields):
        return {} if fields["k"] in self.assigned else UNKNOWN_ID

    def _au(self, fields):
        return {} if self.assigned.pop(fields["k"], None) else UNKNOWN_ID

    def _ar(self, fields):
        if not self.assigned.pop(fields["k"], None):
            return {"pnErrorResult": NO_ASSIGNMENT, "pnErrorDetail": "It was sent before"}
        self.results.append(json.loads(fields["m"]))
        return {"pnErrorDetail": f"Processing the result\rCPU credit is {CREDIT} GHz-days."}

    def _proof_get_data(self, fields):
        return hashlib.md5(self.cert_start).hexdigest().encode() + self.cert_start

    def _proof_upload(self, fields):
        md5 = fields["FileMD5"]
        if md5 in self.proofs:
            reply = {"error_status": 409}
        elif any(result.get("proof", {}).get("md5") == md5 for result in self.results):
            reply = {"URLToUse": f"{self.url}/piece", "need": {0: int(fields["FileSize"]) - 1}}
        else:
            reply = {"error_status": 404}
        return json.dumps(reply).encode()

    def _piece(self, fields):
        assert hashlib.md5(fields["Data"]).hexdigest() == fields["FileMD5"]
        self.proofs[fields["FileMD5"]] = fields["Data"]
        return b'{"FileUploaded": true}'


class Ambush:
    """Holds back the mock's first answer for which `is_wanted(kind)` is true.

    A `with` block begins when that request has come, and the answer goes out when the block ends.
    """

    def __init__(self, server, is_wanted):
        self._is_wanted, self._has_come, self._is_over = is_wanted, Event(), Event()
        self._earlier_hook, server.before_reply = server.before_reply, self._before_reply

    def _before_reply(self, kind, fields):
        self._earlier_hook(kind, fields)
        if not self._has_come.is_set() and self._is_wanted(kind):
            self._has_come.set()
            self._is_over.wait()

    def __enter__(self):
        assert self._has_come.wait(60)

    def __exit__(self, *_):
        self._is_over.set()
