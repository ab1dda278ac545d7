"""Seeded damage to files. PHRASEBOX_FUZZ multiplies the rounds, for a longer search than the suite's."""

import json
import os
import random

from phrasebox import PhraseboxError

SCALE = int(os.environ.get("PHRASEBOX_FUZZ", "1"))
ODD_VALUES = [None, True, -1, 0, 0.5, 1e308, 10**30, float("nan"), "", " ", "x", "\0", "\ud800", "../" * 3, "9" * 5000]
ODD_VALUES += [[], [[]], [None], [1, 2], [4, 3, 2, 1], {}, {"": {}}]
ODD_BYTES = [b"", b"\0", b"\xff", b"\n", b"\t", b'"', b"[", b"<", b"-", b"e999", b"nan", b": ", b"9" * 30]


def places(value):
    keys = range(min(len(value), 6)) if isinstance(value, list) else list(value)[:20] if isinstance(value, dict) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


def damaged(content, rng):
    """One value of a JSON or JSONL file replaced or left out; or else a few bytes."""
    for parts in ([content], content.splitlines()) if rng.random() < 0.8 else ():
        try:
            values = [json.loads(part) for part in parts]
        except ValueError:
            continue
        holder, key = rng.choice(list(places(values)) or [([0], 0)])
        if rng.random() < 0.15:
            del holder[key]
        else:
            holder[key] = rng.choice(ODD_VALUES)
        return "\n".join(map(json.dumps, values)).encode()
    start = rng.randrange(len(content) + 1)
    return content[:start] + rng.choice(ODD_BYTES) + content[start + rng.choice([0, 1, 4, len(content)]) :]


def refusals(files, use, rounds):
    """How often `use` refuses one of the files once damaged. Any error but ours fails the test."""
    rng, refused = random.Random(0), 0
    for _ in range(rounds * SCALE):
        path = rng.choice(sorted(files))
        sound = path.read_bytes()
        path.write_bytes(content := damaged(sound, rng))
        try:
            use()
        except PhraseboxError:
            refused += 1
        except Exception as error:
            raise AssertionError(f"{path.name}: {content[:3000]}") from error
        path.write_bytes(sound)
    return refused


def statuses(client, path, body, rounds):
    """Those that a route gives to damaged copies of a JSON body. A server error fails the test."""
    rng, seen = random.Random(0), set()
    for _ in range(rounds * SCALE):
        content = damaged(json.dumps(body).encode(), rng)
        reply = client.post(path, content=content, headers={"Content-Type": "application/json"})
        assert reply.status_code < 500, content[:3000]
        seen.add(reply.status_code)
    return seen
