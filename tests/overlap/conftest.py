import json

import pytest

from caulk.cli import invoke


@pytest.fixture(params=["c", "python"])
def kernel(request, monkeypatch):
    """Run the test once with each kernel."""
    if request.param == "c":
        pytest.importorskip("caulk.overlap._kernel", reason="the C extension was not built")
    monkeypatch.setenv("CAULK_KERNEL", request.param)
    return request.param


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(folder, capsys):
    """Write files, run the command, and return its exit code, figures and text."""

    def run(arguments, **files):
        for name, content in files.items():
            (folder / f"{name}.csv").write_text(content)
        code = invoke(["overlap", *arguments.split(), "--report", "-"])
        out, text = capsys.readouterr()
        return code, out and json.loads(out)["figures"], text

    return run
