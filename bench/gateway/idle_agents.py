import time


class Noop:
    def run(self):
        pass


class Nap:
    def run(self):
        time.sleep(0.2)
