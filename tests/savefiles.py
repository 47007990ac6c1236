"""Other programs' savefiles, built from their formats with big integers."""

import hashlib
import math
import struct
import zlib
from pathlib import Path

from tests.support import hex64, ll_residue, prp_residue

OWL_FORMS = ("PRP 13", "PRP 12", "PRP 11", "PRP 10", "PRP 9", "LL 13", "LL E=", "LL 1")


def put(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)
    return Path(name)


def words(p, value):
    return value.to_bytes((p + 31) // 32 * 4, "little")


def crc(data):
    return struct.pack("<I", zlib.crc32(data))


def gerbicz_product(p, k, block):
    return math.prod(prp_residue(p, j) for j in range(0, k, block)) % (2**p - 1)


def owl_savefile(form, p, k, block=100, *, claim=None, ll_value=None, errors=0):
    """Give the state at iteration k, in a file that was written as if it were at `claim`."""
    claim = k if claim is None else claim
    if form.startswith("LL"):
        body = words(p, ll_residue(p, k) if ll_value is None else ll_value)
        digest = hashlib.blake2b(struct.pack("<II", p, claim) + body, digest_size=8).digest()
        header = {
            "LL 13": f"13 N=1*2^{p}-1 k={claim} time=1.5",
            "LL E=": f"1 E={p} k={claim} CRC={zlib.crc32(body)}",
            "LL 1": f"1 {p} {claim} 0 {int.from_bytes(digest, 'little'):x}",
        }[form]
    else:
        body, res64 = words(p, gerbicz_product(p, k, block)), hex64(prp_residue(p, k))
        common = f"{p} {claim} {block} {res64}"
        header = {
            "PRP 13": f"13 N=1*2^{p}-1 k={claim} block={block} res64={res64} err={errors} time=2.5",
            "PRP 12": f"12 {common} {errors} {zlib.crc32(body)}",
            "PRP 11": f"11 {common} {errors} 100 5 0 7 9",
            "PRP 10": f"10 {common} {errors}",
            "PRP 9": f"9 {common}",
        }[form]
    body = crc(body) * form.endswith("13") + body + b"more" * (form == "PRP 11")
    return f"OWL {form.split()[0]} {header}\n".encode() + body


def owl_name(form, p, k):
    """Give the place where the program that writes this form keeps it."""
    if form in ("PRP 13", "PRP 12"):
        return f"{p}/{p}-{k:09d}.prp"
    if form in ("LL 13", "LL E="):
        return f"ll-{p}/{p}-{k:09d}.ll"
    return f"{p}/{p}.ll.owl" if form == "LL 1" else f"{p}/{p}.owl"


def proof_points(p, power):
    points, span = {0}, p
    for _ in range(power):
        span = (span + 1) // 2
        points |= {k + span for k in points}
    return sorted(points - {0})


def put_owl_residues(p, power, up_to, folder=".", crc_first=True):
    paths = []
    for k in proof_points(p, power):
        if k <= up_to:
            x = words(p, prp_residue(p, k))
            paths.append(put(f"{folder}/{p}/proof/{k}", crc(x) + x if crc_first else x + crc(x)))
    return paths


def _prime95_file(magic, version, p, fields, residues):
    """`fields` are 32-bit numbers or bytes of text, and `residues` are (value, shift) pairs."""
    body, total = b"", 0
    for field in fields:
        is_text = isinstance(field, bytes)
        body += field if is_text else struct.pack("<I", field)
        total += sum(field) if is_text else field
    for value, shift in residues:
        shifted = (value << shift % p) % (2**p - 1)
        limbs = [shifted >> bit & 0xFFFFFFFF for bit in range(0, shifted.bit_length(), 32)]
        body += struct.pack(f"<{len(limbs) + 1}I", len(limbs), *limbs)
        total += 2 * len(limbs) + sum(limbs)
    header = struct.pack("<IIdIIi12sdI", magic, version, 1, 2, p, -1, b"PRP", 0.5, total % 2**32)
    return header + body


def prime95_ll(p, k, shift=77, error_code=0, claim=None):
    fields = [error_code, (k if claim is None else claim) + 2, shift]
    return _prime95_file(0x2C7330A8, 1, p, fields, [(ll_residue(p, k), shift)])


def prime95_prp(p, k, state=23, shift=77, *, error_code=0, base=3, power=0, parts=1, claim=None):
    """The residue to go on from is that of iteration k, and has the given shift."""
    checked, claim = (prp_residue(p, k), shift), k if claim is None else claim
    ahead = 0 if state in (0, 22) else 25
    latest = prp_residue(p, k + ahead), (shift << ahead) % p
    product = math.prod(prp_residue(p, k + j) for j in (0, 10, 20)), 0
    residues = {0: [checked], 22: [checked] * 2, 25: [latest, product, checked, product]}
    fields = [error_code, claim + ahead - (state == 24), base, latest[1], 1, 1, bool(state), state]
    fields += [shift, 10, claim, claim + 30, claim + 100, power, 64, 0, 0]
    fields += [b"0A" * 256, b"0123456789ABCDEF", parts, 1, 2]
    return _prime95_file(0x87F2A91B, 7, p, fields, residues.get(state, [latest, checked, product]))


def prime95_residues(p, power, up_to):
    """Prime95 makes the file at its full size at the start, and fills it with noise."""
    size, data = (p + 7) // 8, b""
    for k in [*proof_points(p, power), p]:
        x = prp_residue(p, k).to_bytes(size, "little")
        data += hashlib.md5(x).digest() + x if k <= up_to else b"\x5a" * (16 + size)
    return data
