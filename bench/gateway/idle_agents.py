import time


class Noop:
    def run(self) -> None:
        pass


class Nap:
    def run(self) -> None:
        time.sleep(0.2)
