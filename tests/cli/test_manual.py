"""The `console` examples that need a cluster or a corpus, run with stand-ins for those."""

import os
import shutil
import signal
import socket
import subprocess
from contextlib import suppress

import pytest
import soundfile

from bgmsep import Bank
from bgmsep.prior import Prior
from tests.helpers import RATE
from tests.manual import ENVIRONMENT, scripts

# One machine plays the cluster, on the loopback address and with one worker a command.
STAND_INS = """
hostname() { echo 127.0.0.1; }
srun() { "$@" --host 127.0.0.1; }
dask() {
    if [ "$1" = worker ]; then set -- "$@" --nworkers 1 --no-nanny; fi
    command dask "$@" --dashboard-address 127.0.0.1:0
}
python() { mkdir -p "$2"; for kind in events scores bands; do cp -r ../shared/corpus/music/train "$2/$kind"; done; }
"""


def run_script(script, folder):
    """Whatever it leaves running is killed."""
    with subprocess.Popen(["bash", "-ec", STAND_INS + script], cwd=folder, env=ENVIRONMENT, process_group=0) as shell:
        try:
            assert shell.wait(180) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)


@pytest.mark.parametrize("recipe", ["one machine", "SLURM", "a worker for each GPU"])
def test_the_cluster_recipes(recipe, tmp_path, wav):
    pytest.importorskip("distributed", reason="needs the dask extra")
    local, slurm, workers = scripts("docs/folders.md")
    scheduler, _, job = local.splitlines(keepends=True)
    script = {"one machine": local, "SLURM": slurm}.get(recipe, scheduler + workers.replace("0 1 2 3", "0 1") + job)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    (tmp_path / "clips").mkdir()
    shutil.move(wav, tmp_path / "clips")
    run_script(script.replace("8786", port).replace("dask scheduler", f"dask scheduler --port {port}"), tmp_path)
    assert soundfile.info(tmp_path / "cleaned/in.wav").duration == 5


@pytest.fixture
def checkout(tmp_path, event, music):
    """An empty folder, beside a corpus of two sounds."""
    for name, sound in {"events/train/speech/1.wav": event, "music/train/los-rombos--fantasma.ogg": music}.items():
        (path := tmp_path / "shared/corpus" / name).parent.mkdir(parents=True)
        soundfile.write(path, sound, RATE, format="WAV")
    (tmp_path / "checkout").mkdir()
    return tmp_path / "checkout"


def test_the_starter_banks_recipe(checkout):
    run_script(*scripts("docs/banks.md"), checkout)
    assert Bank.load(checkout / "bgmsep/bank/starter.bank").labels == ["speech"]


def test_the_priors_recipe(checkout):
    pytest.importorskip("torch", reason="needs the train extra")
    run_script(scripts("docs/prior.md")[0].replace("27000", "1"), checkout)
    assert Prior.load(checkout / "prior.npz").weights.keys() == Prior.shipped().weights.keys()
