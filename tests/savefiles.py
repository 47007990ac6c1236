"""Other programs' savefiles, built from their formats with big integers."""

import hashlib
import math
import struct
import zlib
from pathlib import Path

from tests.support import hex64, ll_residue, plus_one_residue, prp_residue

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


def _prime95_file(magic, version, p, fields, residues, c=-1):
    """`fields` are 32-bit numbers or bytes of text, and `residues` are (value, shift) pairs."""
    body, total = b"", 0
    for field in fields:
        is_text = isinstance(field, bytes)
        body += field if is_text else struct.pack("<I", field)
        total += sum(field) if is_text else field
    for value, shift in residues:
        shifted = (value << shift % p) % (2**p + c)
        limbs = [shifted >> bit & 0xFFFFFFFF for bit in range(0, shifted.bit_length(), 32)]
        body += struct.pack(f"<{len(limbs) + 1}I", len(limbs), *limbs)
        total += 2 * len(limbs) + sum(limbs)
    header = struct.pack("<IIdIIi12sdI", magic, version, 1, 2, p, c, b"PRP", 0.5, total % 2**32)
    return header + body


def prime95_ll(p, k, shift=77, error_code=0, claim=None):
    fields = [error_code, (k if claim is None else claim) + 2, shift]
    return _prime95_file(0x2C7330A8, 1, p, fields, [(ll_residue(p, k), shift)])


def _power_of_three(p, k, c):
    return prp_residue(p, k) if c == -1 else plus_one_residue(p, k)


def prime95_prp(p, k, state=23, shift=77, *, c=-1, behind=None, wrong=(), **settings):
    """Give a file whose latest residue is that of iteration k, with this shift.

    The last check was `behind` iterations before, and a Gerbicz block has 10. The residues that are
    named in `wrong` have a wrong bit. `settings` replace the fields of the same names.
    """
    block, modulus = 10, 2**p + c
    if behind is None:
        behind = min(k, {0: 0, 22: 0, 10: 25, 11: 100, 23: 25, 24: 30}.get(state, 100))
    start = k - behind
    block_end = start + block * (behind // block + (state == 23))

    def shift_at(i):
        return shift * pow(2, i - k, p) % p if shift else 0

    def shifted(i):
        return (_power_of_three(p, i, c) << shift_at(i)) % modulus

    product = math.prod(map(shifted, range(start, block_end, block))) % modulus
    counter = {11: k - 4, 24: k - 1, 25: k - 4, 26: k - 1, 27: k - 1}.get(state, k)
    check_squarings = {25: block - 4, 26: block, 27: block}.get(state, 0)
    second = counter if state == 11 else start
    expected = pow(product, 2**check_squarings, modulus) * (shifted(start) if state == 27 else 1)
    values = {"x": shifted(k), "second": shifted(second), "expected": expected % modulus}
    values |= {"first": shifted(start), "product": product}
    names = {0: "x", 10: "x second", 11: "x second", 22: "x second", 27: "x expected product"}
    names |= dict.fromkeys((23, 24), "x first product")
    held = names.get(state, "x expected first product").split()
    fields = {"error_code": 0, "counter": counter, "base": 3, "shift": shift, "only_squarings": 1}
    fields |= {"residue_type": 1, "check_type": 2 if state in (10, 11) else min(state, 1)}
    fields |= {"state": state, "second_shift": shift_at(second + check_squarings), "block": block}
    fields |= {"start": start, "block_end": block_end}
    fields |= {"next_check": k + 100 - behind % 100 if state in (10, 23, 24) else k}
    fields |= {"power": 0, "hash_size": 64, "is_prime": 0, "has_res2048": 0}
    fields |= {"text": b"0A" * 256 + b"0123456789ABCDEF", "parts": 1, "has_md5": 1, "version": 2}
    assert settings.keys() <= fields.keys()
    residues = [(values[name] ^ (name in wrong) << 70, 0) for name in held]
    return _prime95_file(0x87F2A91B, 7, p, (fields | settings).values(), residues, c)


def _part_start(p, parts, part):
    return p % parts + part * (p // parts)


def prime95_residues(p, power, up_to, *, c=-1, parts=1, part=0):
    """Prime95 makes the file at its full size at the start, and fills it with noise."""
    size, span, data = (p + 7) // 8, p // parts, b""
    for k in (_part_start(p, parts, part) + k for k in [*proof_points(span, power), span]):
        x = _power_of_three(p, k, c).to_bytes(size, "little")
        data += hashlib.md5(x).digest() + x if k <= up_to else b"\x5a" * (16 + size)
    return data


def prime95_proof(p, power, parts, finished=None):
    """Give a proof in parts, or its start. Each middle value is computed from its own claim."""
    size, modulus = (p + 7) // 8, 2**p - 1
    times = f"x{parts}" if parts > 1 else ""
    data = f"PRP PROOF\nVERSION=2\nHASHSIZE=64\nPOWER={power}{times}\nNUMBER=M{p}\n".encode()
    for part in range(parts if finished is None else finished):
        span, start = p // parts, prp_residue(p, _part_start(p, parts, part))
        final = pow(start, 2**span, modulus).to_bytes(size, "little")
        data, digest = data + final, hashlib.sha3_256(final).digest()
        for _ in range(power):
            span = (span + 1) // 2
            middle = pow(start, 2**span, modulus)
            data += middle.to_bytes(size, "little")
            digest = hashlib.sha3_256(digest + data[-size:]).digest()
            start = pow(start, int.from_bytes(digest[:8], "little"), modulus) * middle % modulus
    return data


def with_field(prime95_file, index, value):
    """Change one of the 32-bit fields that follow the header, and the checksum to match."""
    data, at = bytearray(prime95_file), 52 + 4 * index
    (checksum,), (old,) = struct.unpack_from("<I", data, 48), struct.unpack_from("<I", data, at)
    struct.pack_into("<I", data, 48, (checksum - old + value) % 2**32)
    struct.pack_into("<I", data, at, value)
    return bytes(data)


def _halves(*numbers):
    return [half for number in numbers for half in (number % 2**32, number >> 32)]


def prime95_pm1(p, phase, b1, residue, position=0, second_bound=250_000_000, version=8):
    """`position` is the bit or the prime that stage 1 has reached. Stage 2 has two phases here."""
    fields, after = _halves(b1, second_bound), []
    if phase in (0, 1):
        fields += _halves(position)
    if phase in ("pairing", "polynomial"):
        fields += [
            *_halves(10**6),
            phase == "polynomial",
            210,
            24,
            *_halves(5000, 90, 7, 11, 2**33),
        ]
        pairs = [50, 48, *_halves(1000), 3, bytes(range(64)), *_halves(5), b"\xff\x01abc"]
        fields += pairs if phase == "pairing" else [11] * (version >= 8)
        phase = 3
    if phase in (2, 3):
        after += _limbs(pow(residue, -1, 2**p - 1))
    if phase in (2, 3, 4):
        after += [0] if phase == 2 else [1, *_limbs(residue // 3)]
    every = [phase, *fields, 1, *_limbs(residue), *after]
    body = b"".join(one if isinstance(one, bytes) else struct.pack("<I", one) for one in every)
    total = sum(sum(one) if isinstance(one, bytes) else one for one in every)
    total += sum(one for one in every if isinstance(one, _Count))
    return (
        struct.pack("<IIdIIi12sdI", 0x317A394B, version, 1, 2, p, -1, b"S1", 0.5, total % 2**32)
        + body
    )


class _Count(int):
    """That of a residue's limbs, which Prime95's checksum adds twice."""


def _limbs(value):
    limbs = [value >> bit & 0xFFFFFFFF for bit in range(0, value.bit_length(), 32)]
    return [_Count(len(limbs)), *limbs]


def ecm_line(written, number, b1, base=5):
    """Give the line of `ecm -pm1 -save` for a number that the user has written like that."""
    x = pow(base, math.lcm(*range(1, b1 + 1)), number)
    checksum = b1 * number * x % 4294967291
    return f"METHOD=P-1; B1={b1}; N={written}; X={x:#x}; CHECKSUM={checksum}; Y=0x0; WHO=@box;\n"
