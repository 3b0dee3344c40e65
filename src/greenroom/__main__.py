"""The `greenroom` command."""

import gc
import sys
import traceback


def main() -> None:
    # Imports make many objects and no garbage, so looking for garbage meanwhile is time lost.
    gc.set_threshold(100_000, 20, 20)
    try:
        from greenroom.cli.commands import main

        main()
    except Exception:  # Python would exit with 1, which means a missed gate
        traceback.print_exc()
        sys.exit(3)


if __name__ == "__main__":
    main()
