"""``python -m meanmap``, which is the ``meanmap`` command."""

from meanmap.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
