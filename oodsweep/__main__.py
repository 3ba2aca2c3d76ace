"""`python -m oodsweep`."""

from oodsweep.cli import main

if __name__ == "__main__":
    main()
