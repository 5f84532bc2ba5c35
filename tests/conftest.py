import json
import logging
import shutil
import sys
from types import SimpleNamespace

import pytest
from hypothesis import settings

import fusionkit
from fusionkit.cli.main import main
from fusionkit.synthetic import write_corpus
from support import SMALL_SYSTEM, write

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSIONKIT_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        patch.delenv("FUSIONKIT_TRACEBACK", raising=False)
        yield folder


@pytest.fixture(scope="session")
def serial(cache):
    return fusionkit.Workspace(cache=cache, jobs=1)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("synthetic")
    write_corpus(folder, speakers=(14, 16, 6), takes=5, seconds=7)
    return folder


@pytest.fixture
def own_corpus(corpus, tmp_path):
    """A copy that a test may change."""
    return shutil.copytree(corpus, tmp_path / "corpus")


@pytest.fixture(scope="session")
def system_file(tmp_path_factory):
    return write(tmp_path_factory.mktemp("system") / "small.toml", SMALL_SYSTEM)


@pytest.fixture(scope="session")
def results(system_file, corpus, serial, tmp_path_factory):
    """The folder that a run of the small system wrote."""
    fusionkit.run(system_file, corpus, out := tmp_path_factory.mktemp("results"), workspace=serial)
    return out


@pytest.fixture(scope="session")
def model(results):
    return fusionkit.load_model(results / "model")


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command line. Any exception that escapes it fails the test, as a traceback would."""

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["fusionkit", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        log = logging.getLogger("fusionkit")
        log.handlers, log.propagate = [], True
        log.setLevel(logging.NOTSET)
        out, err = capsys.readouterr()
        assert bool(stopped.value.code) == fails, err
        value = json.loads(out) if "--json" in arguments and out else None
        return SimpleNamespace(out=out, err=err, json=value)

    return run
