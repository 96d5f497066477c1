"""The `console` examples that need a cluster or a corpus, run with stand-ins for those."""

import os
import re
import shutil
import signal
import socket
import subprocess
from contextlib import suppress

import pytest
import soundfile

from bgmsep import Bank
from bgmsep.models.prior import Prior
from bgmsep.models.unet import SIZES
from tests.helpers import RATE, assert_refused, run
from tests.manual import ENVIRONMENT, scripts

# One machine plays the cluster, on the loopback address and with one worker a command.
STAND_INS = """
hostname() { echo 127.0.0.1; }
srun() { "$@" --host 127.0.0.1; }
dask() {
    if [ "$1" = worker ]; then set -- "$@" --nworkers 1 --no-nanny; fi
    command dask "$@"
}
python() {  # bench.gather, which has tests of its own
    [ "$1 $2" = "-m bench.gather" ]
    for group in events/corpus-dog speech/corpus-speech music/tunes; do
        mkdir -p "$3/$group"; cp corpus/music/train/* "$3/$group"
    done
}
"""

# The scheduler speaks TLS, and hangs up on a client that has no key. One that let it in would send its greeting.
STRANGER = """
import contextlib, socket, ssl, sys
context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
connection = context.wrap_socket(socket.create_connection(("127.0.0.1", int(sys.argv[1]))))
with contextlib.suppress(ssl.SSLError, ConnectionError):
    assert not connection.recv(1)
"""


def run_script(script, folder):
    """Whatever it leaves running is killed."""
    environment = ENVIRONMENT | {"TMPDIR": str(folder)}
    with subprocess.Popen(["bash", "-ec", STAND_INS + script], cwd=folder, env=environment, process_group=0) as shell:
        try:
            assert shell.wait(180) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)


@pytest.mark.parametrize("recipe", ["one machine", "SLURM", "a worker for each GPU"])
def test_the_cluster_recipes(recipe, tmp_path, wav):
    pytest.importorskip("distributed", reason="needs the dask extra")
    local, slurm, workers = scripts("docs/folders.md")
    *start, _, job = local.splitlines(keepends=True)
    scheduler = "".join(start)
    script = {"one machine": local, "SLURM": slurm}.get(recipe, scheduler + workers.replace("0 1 2 3", "0 1") + job)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    (tmp_path / "clips").mkdir()
    shutil.move(wav, tmp_path / "clips")
    (tmp_path / "stranger.py").write_text(STRANGER)
    script += "env python stranger.py 8786"
    run_script(script.replace("8786", port).replace("dask scheduler", f"dask scheduler --port {port}"), tmp_path)
    assert soundfile.info(tmp_path / "cleaned/in.wav").duration == 5
    assert not list(tmp_path.glob(".dask-key*"))


def test_a_tls_scheduler_without_its_key_gets_one_line(wav):
    pytest.importorskip("distributed", reason="needs the dask extra")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"tls://127.0.0.1:{server.getsockname()[1]}"
        assert_refused(run("clean", wav, "--scheduler", address, cwd=wav.parent), "DASK_DISTRIBUTED__COMM__TLS")


@pytest.fixture
def checkout(tmp_path, event, music):
    """A folder with a corpus of two sounds."""
    for name, sound in {"events/train/speech/1.wav": event, "music/train/tune.ogg": music}.items():
        (path := tmp_path / "corpus" / name).parent.mkdir(parents=True)
        soundfile.write(path, sound, RATE, format="WAV")
    return tmp_path


def test_the_starter_banks_recipe(checkout):
    run_script(*scripts("docs/banks.md"), checkout)
    assert Bank.load(checkout / "bgmsep/bank/starter.bank").labels == ["speech"]


def test_the_priors_recipe(checkout):
    pytest.importorskip("torch", reason="needs the train extra")
    (gather,) = scripts("docs/training-data.md")
    run_script(gather + re.sub(r"--steps \d+", "--steps 1", scripts("docs/prior.md")[0]), checkout)
    assert Prior.load(checkout / "bench/runs/large.npz").architecture == SIZES["large"]
