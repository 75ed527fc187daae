"""Seeded ways to damage bytes, JSON and DICOM attributes."""

import json

from pydicom.dataelem import RawDataElement

NUMBERS = [b"0", b"-1", b"1e30", b"nan", b"99999", b"", b"x", b"1\\2", b"1e-30", b"2147483647"]
VALUES = [None, True, -1, 0, 1.5, 10**12, 1e308, "", "x", "../x", [], [0], [[]], {}, {"a": 1}]


def damaged(content, rng, start=0, stop=None):
    """Cut bytes short; or change, drop, repeat or insert a few between `start` and `stop`."""
    at, length = rng.randrange(start, stop or len(content)), rng.choice([1, 1, 2, 4, 8])
    before, own, after = content[:at], content[at : at + length], content[at + length :]
    return rng.choice(
        [
            before,
            before + after,
            before + own + own + after,
            before + rng.randbytes(length) + after,
            before + rng.choice([b"\0", b"\xff", b"\x7f"]) * length + after,
            before + bytes([own[0] ^ 1 << rng.randrange(8)]) + own[1:] + after,
            before + rng.choice(NUMBERS) + after,
        ]
    )


def damaged_json(content, rng):
    """Damage the bytes; or drop, add or change one value anywhere."""
    if rng.random() < 0.2:
        return damaged(content, rng)
    whole = holder = json.loads(content)
    while True:
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (holder[key] and isinstance(holder[key], dict | list) and rng.random() < 0.8):
            break
        holder = holder[key]
    if rng.random() < 0.2:
        del holder[key]
    else:
        holder[key] = rng.choice(VALUES)
    return json.dumps(whole).encode()


def damage_attribute(dataset, rng):
    """Drop one attribute at any depth, or give it an odd value. Return its keyword."""
    element = rng.choice([one for one in dataset if one.keyword != "PixelData"])
    if element.VR == "SQ" and element.value and rng.random() < 0.85:
        return damage_attribute(rng.choice(element.value), rng)
    if element.VR == "SQ" or rng.random() < 0.3:
        del dataset[element.tag]
    elif element.VR in ("US", "SS", "UL"):
        element.value = rng.choice([0, 1, 2, 7, 32, 32767])
    else:
        value = rng.choice(NUMBERS)
        value += b" " * (len(value) % 2)
        dataset._dict[element.tag] = RawDataElement(
            element.tag, element.VR, len(value), value, 0, False, True
        )
    return element.keyword
