import json
import os

import numpy as np
import pytest

import caulk
from caulk.core.user_code import installed_package, is_project_file


@pytest.fixture
def site(tmp_path):
    folder = tmp_path / "env" / "site-packages"
    folder.mkdir(parents=True)
    (tmp_path / "elsewhere" / "pack").mkdir(parents=True)
    (tmp_path / "elsewhere" / "pack" / "a.py").touch()
    return folder


def record(site, origin):
    (site / "pack-1.dist-info").mkdir()
    (site / "pack-1.dist-info" / "RECORD").write_text("pack/a.py,,\n")
    text = json.dumps({"url": origin.as_uri(), "dir_info": {}})
    (site / "pack-1.dist-info" / "direct_url.json").write_text(text)


def test_only_the_projects_files_and_folders_are_the_users(tmp_path):
    others = [np.__file__, json.__file__, caulk.__file__, tmp_path / "__pypackages__" / "a.py"]
    others += [os.path.dirname(path) for path in others]
    assert not any(is_project_file(str(path)) for path in others)
    assert all(is_project_file(str(path)) for path in (__file__, tmp_path))


@pytest.mark.parametrize("linked", ["pack", "pack/a.py"])
def test_a_library_that_is_linked_from_a_cache_is_installed(site, tmp_path, linked):
    (site / linked).parent.mkdir(exist_ok=True)
    (site / linked).symlink_to(tmp_path / "elsewhere" / linked)
    assert not is_project_file(str(site / "pack" / "a.py"))


def test_a_project_that_is_linked_from_its_folder_is_the_users(site, tmp_path):
    (site / "pack").symlink_to(tmp_path / "elsewhere" / "pack")
    record(site, tmp_path / "elsewhere")
    assert is_project_file(str(site / "pack" / "a.py"))


@pytest.mark.parametrize(("origin", "own"), [("elsewhere", True), ("another machine", False)])
def test_a_package_knows_whether_it_came_from_a_local_folder(site, tmp_path, origin, own):
    record(site, tmp_path / origin)
    assert installed_package(str(site / "pack" / "a.py")).is_from_a_folder == own


def test_a_library_that_is_installed_beside_the_users_code_is_not_the_users(tmp_path, monkeypatch):
    record(tmp_path, tmp_path / "another machine")
    monkeypatch.syspath_prepend(tmp_path)
    assert not is_project_file(str(tmp_path / "pack" / "a.py"))
    assert is_project_file(str(tmp_path / "mine" / "a.py"))
    assert is_project_file(str(tmp_path))
