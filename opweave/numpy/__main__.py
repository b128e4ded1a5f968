"""`python -m opweave.numpy`."""

from opweave.numpy._runner.command import main

if __name__ == "__main__":
    main()
