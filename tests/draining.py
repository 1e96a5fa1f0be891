"""A job under `unidle run --drain` that only waits, while the test writes its files."""

from jobs import until
from staging import plant

FLAGS = ["--drain", "local:remote"]


class Job:
    def __init__(self, run, *flags, line="read line"):
        self.local, self.remote = run.folder / "local", run.folder / "remote"
        self.process = run.start("sh", "-c", f"echo; {line}", flags=[*FLAGS, *flags])
        self.process.stdout.readline()

    def sends(self, files):
        """Writes them and waits until they have arrived, by when all that was written earlier has been looked at."""
        plant(self.local, files)
        until(lambda: all((self.remote / name).exists() for name in files))

    def end(self, status=0):
        err = self.process.communicate("\n", timeout=60)[1]
        assert self.process.returncode == status, err
        return err
