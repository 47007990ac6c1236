"""A small stand-in for AutoPrimeNet, with the flags, files and messages that prp relies on.

It speaks only to the mock at $PRIMENET_MOCK. `python -m tools.join` runs the real one.
"""

import argparse
import configparser
import hashlib
import http.client
import json
import logging
import os
import re
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode, urlsplit

log = logging.getLogger()


def request(path, body=None, **fields):
    connection = http.client.HTTPConnection(urlsplit(os.environ["PRIMENET_MOCK"]).netloc)
    headers = {"Content-Type": "multipart/form-data; boundary=piece"}
    form = body and b"--piece\r\n\r\n" + body + b"\r\n--piece--\r\n"
    try:
        connection.request("POST" if body else "GET", f"/{path}?{urlencode(fields)}", form, headers)
        return connection.getresponse().read()
    except OSError as error:
        log.error("ConnectionError: no answer to %s (%s)", urlencode(fields), error)
        return b""


def ask(**fields):
    """Give the error code, or None without an answer, and the other fields."""
    lines = request("v5server", **fields).decode().split("\n")
    reply = dict(line.split("=", 1) for line in lines if "=" in line)
    code = int(reply["pnErrorResult"]) if reply else None
    if code and "cert" not in fields:
        log.error("PrimeNet error %d: %s", code, {3: "Server busy", 40: "No assignment"}.get(code))
        log.error(reply["pnErrorDetail"])
    elif code == 0 and reply["pnErrorDetail"] != "SUCCESS":
        log.info("PrimeNet success code with additional info:")
        log.info(reply["pnErrorDetail"].replace("\r", "\n"))
    return code, reply


def lines_of(path):
    return path.read_text().splitlines() if path.exists() else []


def append(path, line):
    with path.open("a") as file:
        print(line, file=file)


@contextmanager
def locked(path):
    lock = Path(f"{path}.lck")
    while True:
        try:
            lock.touch(exist_ok=False)
            break
        except (FileExistsError, PermissionError):
            continue
    try:
        yield
    finally:
        lock.unlink()


def register(ini, flags):
    settings = ini["PrimeNet"]
    code, reply = ask(
        t="uc",
        g=settings.get("ComputerGUID", os.urandom(16).hex()),
        u=flags.username,
        a=settings.get("sw_version", "Linux64,PRPLL,v0.15"),
        cn=settings["ComputerID"],
        c=settings["CpuBrand"],
        m=settings["memory"],
    )
    options = {"nw": settings["NumWorkers"], "DayMemory": settings["Memory"]}
    if code != 0 or ask(t="po", w=flags.workpref, **options)[0] != 0:
        sys.exit(1)
    settings.update(ComputerGUID=reply["g"], username=reply["u"])
    with Path("prime.ini").open("w") as file:
        ini.write(file)


def send_results(tag):
    results, sent = Path(f"results{tag}.txt"), Path(f"results_sent{tag}.txt")
    with locked(results):
        new = [line for line in lines_of(results) if line not in lines_of(sent)]
    for line in new:
        log.debug("Sending result: %r", line)
        if ask(t="ar", k=json.loads(line).get("aid", 0), m=line)[0] in (0, 40):
            append(sent, line)
        else:
            log.info("Retry count exceeded.")


def upload_proofs():
    for path in Path("proof").glob("*.proof"):
        data = path.read_bytes()
        md5 = hashlib.md5(data).hexdigest()
        reply = request("proof_upload", FileMD5=md5, FileSize=len(data))
        if b"409}" in reply or (b"need" in reply and request("piece", data, FileMD5=md5)):
            path.unlink()


def assignments(work_file):
    return re.findall(r"=([0-9A-F]{32}),1,2,([0-9]+)", "\n".join(lines_of(work_file)))


def report_progress(work_file):
    for aid, p in assignments(work_file):
        saved = [int(path.stem.split("-")[1]) for path in Path(f"prp-{p}").glob("*.prp")]
        ask(t="ap", k=aid, p=100 * max(saved, default=0) / int(p))


def fetch(work_file, settings):
    if settings.getboolean("CertWork"):
        code, cert = ask(t="ga", cert=1)
        if code == 0:
            Path(f"M{cert['n']}.cert").write_bytes(request("proof_get_data", aid=cert["k"])[32:])
            with locked(work_file):
                append(work_file, f"Cert={cert['k']},1,2,{cert['n']},-1,{cert['ns']}")
    if not any(line.startswith("PRP") for line in lines_of(work_file)):
        code, test = ask(t="ga", disk=settings["WorkerDiskSpace"])
        if code == 0:
            log.info("Got assignment %s: Double check M%s", test["k"], test["n"])
            with locked(work_file):
                append(work_file, f"PRPDC={test['k']},1,2,{test['n']},-1,70,0")


def unreserve(work_file):
    with locked(work_file):
        kept = [aid for aid, _ in assignments(work_file) if ask(t="au", k=aid)[0] is None]
        lines = [line for line in lines_of(work_file) if any(aid in line for aid in kept)]
        work_file.write_text("".join(f"{line}\n" for line in lines))


def main():
    parser = argparse.ArgumentParser()
    for name in ("workdir", "timeout", "username", "workpref"):
        parser.add_argument(f"--{name}")
    for name in ("debug", "upload-proofs", "unreserve-all"):
        parser.add_argument(f"--{name}", action="store_true")
    flags = parser.parse_args()
    os.chdir(flags.workdir)
    logging.basicConfig(
        level=logging.DEBUG,
        format="[MainThread %(asctime)s]  %(levelname)s: %(message)s",
        handlers=[logging.StreamHandler(), logging.FileHandler("autoprimenet.log")],
    )
    log.info("AutoPrimeNet's stand-in")
    ini = configparser.ConfigParser()
    ini.optionxform = str
    ini.read("prime.ini")
    settings = ini["PrimeNet"]
    if "username" not in settings:
        register(ini, flags)
        return
    workers = range(settings.getint("NumWorkers"))
    for tag in [f"-{n}" for n in workers] if settings.getboolean("prpll") else [""]:
        work_file = Path(f"worktodo{tag}.txt")
        send_results(tag)
        if flags.unreserve_all:
            unreserve(work_file)
        elif not flags.upload_proofs:
            report_progress(work_file)
            if not settings.getboolean("QuitGIMPS"):
                fetch(work_file, settings)
    upload_proofs()


if __name__ == "__main__":
    main()
