"""Where the `memfw` process starts."""

from memfw.cli import main


def run() -> None:
    main(prog_name="memfw")


if __name__ == "__main__":
    run()
