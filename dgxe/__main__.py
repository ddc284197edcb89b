"""The `dgxe` program."""

import atexit
import gc

from dgxe.cli.main import main


def program() -> None:
    # Imports create objects by the million and no garbage. Searching them, as Python does all along and
    # again at exit, takes two fifths of a short scan.
    gc.set_threshold(50_000, 20)
    atexit.register(gc.freeze)
    main(prog_name="dgxe")


if __name__ == "__main__":
    program()
