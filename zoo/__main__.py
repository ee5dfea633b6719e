import os
import signal


def main() -> None:
    # Until a command has begun there is nothing to clean up, and an interrupted import would print a traceback.
    signal.signal(signal.SIGINT, lambda *_: os._exit(130))
    from zoo._cli import main as run

    run()


if __name__ == "__main__":
    main()
