"""Which keys touch on a QWERTY keyboard."""

__all__ = ["TOUCHING_KEYS"]

_KEY_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")


def _touching_keys() -> dict[str, str]:
    # Each row of a keyboard lies half a key to the right of the one above.
    places = {key: (row, column + row / 2) for row, keys in enumerate(_KEY_ROWS) for column, key in enumerate(keys)}
    touching = {
        key: "".join(other for other, (r, x) in places.items() if other != key and max(abs(r - row), abs(x - at)) <= 1)
        for key, (row, at) in places.items()
    }
    return touching | {key.upper(): others.upper() for key, others in touching.items()}


TOUCHING_KEYS = _touching_keys()
